# Temporal's dynamic configuration. eksflow needs none of it; this only keeps the server from calling home.
frontend.enableServerVersionCheck:
  - value: false
