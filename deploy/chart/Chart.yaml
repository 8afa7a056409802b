apiVersion: v2
name: eksflow-worker
description: The worker that runs eksflow's Temporal workflows
type: application
version: 0.1.0
kubeVersion: ">=1.29.0-0"
