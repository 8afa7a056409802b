package plan

// CheckHealth lists unhealthy workloads. Its waiver, and no other, excuses a workload from the health gates.
const CheckHealth = "workload-health"
