package api

import "encoding/json"

// HealthCheck is one of the user's own checks.
type HealthCheck struct {
	Name       string           `json:"name" schema:"required"`
	URL        string           `json:"url,omitempty" doc:"Passes when a GET from the worker is answered with 2xx."`
	Job        json.RawMessage  `json:"job,omitempty" doc:"A Kubernetes Job. Passes when a new copy of it completes."`
	Prometheus *PrometheusQuery `json:"prometheus,omitempty" doc:"Fails while the query returns any series."`
	Alarm      string           `json:"alarm,omitempty" doc:"The name of a CloudWatch alarm, which must be OK."`
}

// PrometheusQuery is an instant query to a server with Prometheus's HTTP API.
type PrometheusQuery struct {
	URL   string `json:"url" schema:"required"`
	Query string `json:"query" schema:"required"`
}

// CheckInput is the input of CheckCluster.
type CheckInput struct {
	Cluster      ClusterRef    `json:"cluster"`
	Version      Version       `json:"version"`
	Stage        string        `json:"stage,omitempty"`
	HealthChecks []HealthCheck `json:"healthChecks,omitempty"`
	Steady       *Duration     `json:"steady,omitempty"`
	Waive        []string      `json:"waive,omitempty"`
	// Watch, if set, is how long to watch the cluster's health, in place of the check.
	Watch Duration `json:"watch,omitempty"`
	// Soaked is recorded in the cluster if it is healthy.
	Soaked   Duration `json:"soaked,omitempty"`
	Timeouts Timeouts `json:"timeouts,omitzero"`
}
