image:
  repository: registry.example.com/busyhold
