# For a scenario in which no command line or trigger names these.
:concurrency: 2
:queues:
  - critical
  - mail
