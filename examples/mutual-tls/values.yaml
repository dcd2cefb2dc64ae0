# Values for busyhold's chart.
tls:
  secretName: busyhold-tls
  clientAuth: true
