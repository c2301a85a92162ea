name: check
features:
  hidden: {use: 'workloads.py:HostWork', args: {milliseconds: 1}}
  exposed: {use: 'workloads.py:HostWork', args: {milliseconds: 12}}
cases:
  - name: product
    workload: workloads.py:product
    cold_l2: true
  - name: host
    workload: workloads.py:spin
    features: [hidden, exposed]
  - name: gated
    workload: workloads.py:gated
