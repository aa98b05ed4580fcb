<?xml version='1.0' encoding='utf-8'?>
<testsuites name="Shop" time="10.364" tests="12" failures="1" errors="0" skipped="1">
  <testsuite name="orders" time="6.229" timestamp="2026-12-31T19:28:20" tests="6" failures="1" errors="0" skipped="0">
    <testcase classname="Shop.orders" name="worker: memory.growth" time="1.038">
      <failure message="Rate: 2.51 MB a round, or 17.6 GB an hour. It would run out in 1 h 26 min.">Rate: 2.51 MB a round, or 17.6 GB an hour. It would run out in 1 h 26 min.
Why: work.kept, a list of your code, gained 158 entries and 15.8 MB, in objects of type bytes. Allocated by your code at work.py:6 in &lt;module&gt;.
  | kept.append(os.urandom(100_000 * LEAK))
Since: 29fad6b..d06b216, in the run of 2026-12-31. https://git.example.org/team/shop/compare/29fad6b0ae74e999f6f2f5377478700ddb69733f...d06b216f6148492518661f6e8d66120a94697010
Owner: web@example.org
Next: harness bisect shop.yaml --only orders --good 29fad6b0ae74 --bad d06b216f6148
In detail:
  Check: orders / worker: growth of memory. Memory grows by 2.51 MB a round, or 17.6 GB an hour (between 2.49 MB a round and 2.52 MB a round): 25.1 MB in the last 10 rounds. At this rate it reaches the machine's memory (25.3 GB) in 1 h 26 min. Its live heap grows by 17.8 GB an hour, so the program keeps this memory.
  Diagnosis: In 3.7 s under memray, memory grew by 17.8 MB, and the stacks explain 100% of the growth. From outside, in the run that was judged: 21.4 MB more in the heap of python3 work.py (28715).
  History: New in this run. Last good: 29fad6b0ae74 (Thu 2026-12-31). First bad: d06b216f6148 (Thu 2026-12-31).</failure>
    </testcase>
    <testcase classname="Shop.orders" name="worker: heap.growth" time="1.038">
      <system-out>Caught, as expected. Live heap grows by 2.47 MB a round, or 17.8 GB an hour (between 2.45 MB a round and 2.49 MB a round): 12.4 MB in the last 5 rounds. A cache or a bounded log that is still filling would look the same. If there is one, make it smaller for the test, or run until it is full.</system-out>
    </testcase>
    <testcase classname="Shop.orders" name="worker: fds.growth" time="1.038">
      <system-out>No sustained growth of descriptors: at most 0.364 a round, or 2,553 an hour.</system-out>
    </testcase>
    <testcase classname="Shop.orders" name="worker: threads.growth" time="1.038">
      <system-out>No sustained growth of threads: at most 0.364 a round, or 2,553 an hour.</system-out>
    </testcase>
    <testcase classname="Shop.orders" name="worker: processes.growth" time="1.038">
      <system-out>No sustained growth of processes: at most 0.364 a round, or 2,553 an hour.</system-out>
    </testcase>
    <testcase classname="Shop.orders" name="worker: mappings.growth" time="1.038">
      <system-out>No sustained growth of memory mappings: at most 45.5 a round, or 324,910 an hour.</system-out>
    </testcase>
  </testsuite>
  <testsuite name="steady" time="4.047" timestamp="2026-12-31T19:28:20" tests="5" failures="0" errors="0" skipped="0">
    <testcase classname="Shop.steady" name="idle: memory.growth" time="0.809">
      <system-out>No sustained growth of memory: resident memory grew by at most 920 MB an hour. It was idle (0% of a core in the last 3.9 s), so this holds only for a program without load.</system-out>
    </testcase>
    <testcase classname="Shop.steady" name="idle: fds.growth" time="0.809">
      <system-out>No sustained growth of descriptors: at most 3,681 an hour. It was idle (0% of a core in the last 3.9 s), so this holds only for a program without load.</system-out>
    </testcase>
    <testcase classname="Shop.steady" name="idle: threads.growth" time="0.809">
      <system-out>No sustained growth of threads: at most 3,681 an hour. It was idle (0% of a core in the last 3.9 s), so this holds only for a program without load.</system-out>
    </testcase>
    <testcase classname="Shop.steady" name="idle: processes.growth" time="0.809">
      <system-out>No sustained growth of processes: at most 3,681 an hour. It was idle (0% of a core in the last 3.9 s), so this holds only for a program without load.</system-out>
    </testcase>
    <testcase classname="Shop.steady" name="idle: mappings.growth" time="0.809">
      <system-out>No sustained growth of memory mappings: at most 460,123 an hour. It was idle (0% of a core in the last 3.9 s), so this holds only for a program without load.</system-out>
    </testcase>
  </testsuite>
  <testsuite name="later" time="0.000" timestamp="2026-12-31T19:28:20" tests="1" failures="0" errors="0" skipped="1">
    <testcase classname="Shop.later" name="workload" time="0.000">
      <skipped message="Not written yet.">Not written yet.</skipped>
    </testcase>
  </testsuite>
</testsuites>
