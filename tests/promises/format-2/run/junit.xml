<?xml version='1.0' encoding='utf-8'?>
<testsuites name="Shop" time="10.970" tests="12" failures="1" errors="0" skipped="1">
  <testsuite name="orders" time="6.507" timestamp="2026-12-26T09:10:30" tests="6" failures="1" errors="0" skipped="0">
    <testcase classname="Shop.orders" name="worker: memory.growth" time="1.085">
      <failure message="Memory grows by 201 KB a request, or 2.01 MB a round, or 14.1 GB an hour (between 198 KB a request and 205 KB a request): 20.1 MB in the last 10 rounds. At this rate it reaches the machine's memory (25.3 GB) in 1 h 48 min. A cache or a bounded log that is still filling would look the same. If there is one, make it smaller for the test, or run until it is full.">Memory grows by 201 KB a request, or 2.01 MB a round, or 14.1 GB an hour (between 198 KB a request and 205 KB a request): 20.1 MB in the last 10 rounds. At this rate it reaches the machine's memory (25.3 GB) in 1 h 48 min. A cache or a bounded log that is still filling would look the same. If there is one, make it smaller for the test, or run until it is full.
Why: work.kept, a list of your code, gained 87 entries and 17.4 MB (bytearray). Allocated by your code at work.py:6 in &lt;module&gt;.
  | kept.append(bytearray(b"x") * 200_000)
Diagnosis: In 5.1 s under memray, memory grew by 19.7 MB, and the stacks explain 97% of that. From outside, in the run that was judged: 14.9 MB more in the anonymous mappings of python3 work.py (8460).
History: New in this run. Last good: db9280b5ad83 (Sat 2026-12-26). First bad: 08a99f456eda (Sat 2026-12-26). The earlier of the two had other settings, which may be the cause. https://git.example.org/team/shop/compare/db9280b5ad8304c3aeb7f4ea7f73c598b1fe0a9a...08a99f456eda0298291a88c2eb353e7ad873ebd3</failure>
    </testcase>
    <testcase classname="Shop.orders" name="worker: fds.growth" time="1.085">
      <system-out>No sustained growth of descriptors: at most 0.0363 a request, or 0.364 a round, or 2,540 an hour.</system-out>
    </testcase>
    <testcase classname="Shop.orders" name="worker: threads.growth" time="1.085">
      <system-out>No sustained growth of threads: at most 0.0363 a request, or 0.364 a round, or 2,540 an hour.</system-out>
    </testcase>
    <testcase classname="Shop.orders" name="worker: processes.growth" time="1.085">
      <system-out>No sustained growth of processes: at most 0.0363 a request, or 0.364 a round, or 2,540 an hour.</system-out>
    </testcase>
    <testcase classname="Shop.orders" name="worker: mappings.growth" time="1.085">
      <system-out>No sustained growth of memory mappings: at most 4.55 a request, or 45.5 a round, or 317,460 an hour.</system-out>
    </testcase>
    <testcase classname="Shop.orders" name="worker: queue.growth" time="1.085">
      <system-out>No sustained growth of queue: at most 8.7 KB a request, or 90.9 KB a round, or 632 MB an hour.</system-out>
    </testcase>
  </testsuite>
  <testsuite name="steady" time="4.216" timestamp="2026-12-26T09:10:30" tests="5" failures="0" errors="0" skipped="0">
    <testcase classname="Shop.steady" name="idle: memory.growth" time="0.843">
      <system-out>No sustained growth of memory: at most 932 MB an hour.</system-out>
    </testcase>
    <testcase classname="Shop.steady" name="idle: fds.growth" time="0.843">
      <system-out>No sustained growth of descriptors: at most 3,728 an hour.</system-out>
    </testcase>
    <testcase classname="Shop.steady" name="idle: threads.growth" time="0.843">
      <system-out>No sustained growth of threads: at most 3,728 an hour.</system-out>
    </testcase>
    <testcase classname="Shop.steady" name="idle: processes.growth" time="0.843">
      <system-out>No sustained growth of processes: at most 3,728 an hour.</system-out>
    </testcase>
    <testcase classname="Shop.steady" name="idle: mappings.growth" time="0.843">
      <system-out>No sustained growth of memory mappings: at most 465,959 an hour.</system-out>
    </testcase>
    <system-out>idle: It was idle (0% of a core in the last 3.8 s), so this says little of it at work.</system-out>
  </testsuite>
  <testsuite name="later" time="0.000" timestamp="2026-12-26T09:10:30" tests="1" failures="0" errors="0" skipped="1">
    <testcase classname="Shop.later" name="workload" time="0.000">
      <skipped message="Not written yet.">Not written yet.</skipped>
    </testcase>
  </testsuite>
</testsuites>
