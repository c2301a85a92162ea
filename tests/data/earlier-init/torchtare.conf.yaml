# yaml-language-server: $schema=overhead/config.schema.json
# How to measure. torchtare reads this file unless --config names another.
suites: [overhead/*.yaml]
devices: [cpu]
threshold: 5%   # The slowdown that fails a gate. `torchtare calibrate` finds what a machine can resolve.
time: 5min      # The most to spend. Rows stop as soon as they are decided.
results: results
