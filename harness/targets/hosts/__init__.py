"""`host:`: commands on another machine, through an agent that is sent over ssh and installs nothing."""
