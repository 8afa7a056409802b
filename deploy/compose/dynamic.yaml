# Temporal's dynamic configuration. eksflow needs none of it; this only turns off the server's version check.
frontend.enableServerVersionCheck:
  - value: false
