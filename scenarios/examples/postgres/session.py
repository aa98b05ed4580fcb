"""SQL for psql: it prepares ten statements a second. With LEAK set, it keeps the first 5,000."""

import itertools
import os
import time

for number in itertools.count():
    print(f"PREPARE s{number}(int) AS SELECT abalance FROM pgbench_accounts WHERE aid = $1; EXECUTE s{number}(1);")
    if not os.environ.get("LEAK") or number >= 5000:
        print(f"DEALLOCATE s{number};")
    time.sleep(0.1)
