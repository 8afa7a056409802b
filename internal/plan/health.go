package plan

// CheckHealth lists unhealthy workloads. Its waiver, like CheckPlacement's, excuses a workload from the health gates.
const CheckHealth = "workload-health"
