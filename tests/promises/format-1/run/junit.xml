<?xml version='1.0' encoding='utf-8'?>
<testsuites name="Shop" time="10.343" tests="10" failures="1" errors="0" skipped="1">
  <testsuite name="orders" time="6.181" timestamp="2026-12-25T08:56:20" tests="6" failures="1" errors="0" skipped="0">
    <testcase classname="Shop.orders" name="worker: memory.mean_max" time="1.030">
      <system-out>The difference between mean (20.6 MB) and maximum (26.9 MB) is 6.24 MB, within the limit of 100 MB.</system-out>
    </testcase>
    <testcase classname="Shop.orders" name="worker: memory.peak" time="1.030">
      <system-out>The peak of memory was 26.9 MB, within the limit of 1 GB.</system-out>
    </testcase>
    <testcase classname="Shop.orders" name="worker: memory.growth" time="1.030">
      <failure message="The private memory of python3 work.py (5381) grows by 2.02 MB a round, or 14.9 GB an hour (between 1.96 MB a round and 2.09 MB a round): 16.2 MB in the last 8 rounds. At this rate it reaches the peak limit (1 GB) in 3 min 55 s.">The private memory of python3 work.py (5381) grows by 2.02 MB a round, or 14.9 GB an hour (between 1.96 MB a round and 2.09 MB a round): 16.2 MB in the last 8 rounds. At this rate it reaches the peak limit (1 GB) in 3 min 55 s.
Why: 14.4 MB allocated by your code at work.py:6 in &lt;module&gt;, still held and rising.
  | kept.append(bytearray(b"x") * 200_000)
Diagnosis: In 3.9 s under memray, memory grew by 15.1 MB, and the stacks explain 95% of that. From outside, in the run that was judged: 9.04 MB more in the anonymous mappings of python3 work.py (5381).
History: New in this run. Last good: a7bb5f07c2c2 (Fri 2026-12-25). First bad: 2bc97ca25df5 (Fri 2026-12-25). https://git.example.org/team/shop/compare/a7bb5f07c2c253c702f02aa7b5ec029e1c7cb6fc...2bc97ca25df50f044aa4142e429ed148e4a0d0a1</failure>
    </testcase>
    <testcase classname="Shop.orders" name="worker: fds.growth" time="1.030">
      <system-out>No sustained growth of descriptors. This run would have caught 0.333 a round, or 2,443 an hour.</system-out>
    </testcase>
    <testcase classname="Shop.orders" name="worker: open_files *.log" time="1.030">
      <system-out>At its highest, the count of open files that match "*.log" was 0, within the limit of 4.</system-out>
    </testcase>
    <testcase classname="Shop.orders" name="worker: threads.growth" time="1.030">
      <system-out>No sustained growth of threads. This run would have caught 0.333 a round, or 2,443 an hour.</system-out>
    </testcase>
  </testsuite>
  <testsuite name="steady" time="4.076" timestamp="2026-12-25T08:56:20" tests="3" failures="0" errors="0" skipped="0">
    <testcase classname="Shop.steady" name="idle: memory.growth" time="1.359">
      <system-out>No sustained growth of memory. This run would have caught 850 MB an hour.</system-out>
    </testcase>
    <testcase classname="Shop.steady" name="idle: fds.growth" time="1.359">
      <system-out>No sustained growth of descriptors. This run would have caught 3,399 an hour.</system-out>
    </testcase>
    <testcase classname="Shop.steady" name="idle: threads.growth" time="1.359">
      <system-out>No sustained growth of threads. This run would have caught 3,399 an hour.</system-out>
    </testcase>
  </testsuite>
  <testsuite name="later" time="0.000" timestamp="2026-12-25T08:56:20" tests="1" failures="0" errors="0" skipped="1">
    <testcase classname="Shop.later" name="workload" time="0.000">
      <skipped message="Not written yet.">Not written yet.</skipped>
    </testcase>
  </testsuite>
</testsuites>
