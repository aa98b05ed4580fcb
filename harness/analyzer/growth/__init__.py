"""The growth rule. Data flows from `curve` through `views` and `tails` to `criteria`, `trend` and `rule`.

Inside it a place is a fraction of the run, from 0 at its start to 1 at its end, and a rate is an amount per whole run.
"""
