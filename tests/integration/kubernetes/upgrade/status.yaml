# The status that version 0.1.0 stored for a policy whose second revision was rolled back.
status:
  observedGeneration: 2
  phase: RolledBack
  since: '2026-12-31T10:00:32Z'
  stableRevision: 1
  conditions:
  - {type: Ready, status: 'False', reason: Requested, message: rolled back by ops; revision 1 is in force
      until the spec is edited, lastTransitionTime: '2026-12-31T10:00:32Z', observedGeneration: 2}
  history:
  - number: 1
    spec:
      selector:
        matchLabels: {app: web}
      config:
        options:
          http2: {max_concurrent_streams: 321}
      rollout: {pause: 0s}
    time: '2026-12-31T10:00:27Z'
    outcome: Complete
  - number: 2
    spec:
      selector:
        matchLabels: {app: web}
      config:
        options:
          http2: {max_concurrent_streams: 999}
      rollout: {pause: 0s}
    time: '2026-12-31T10:00:31Z'
    outcome: RolledBack
    message: rolled back by ops
