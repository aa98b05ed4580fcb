<Server port="-1"><Service name="Catalina"><Connector address="127.0.0.1" port="${port}"/>
<Engine name="Catalina" defaultHost="localhost"><Host name="localhost" appBase="webapps"/></Engine></Service></Server>
