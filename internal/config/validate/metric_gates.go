package validate

import (
	"regexp"
	"strings"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	// anyCluster replaces ${cluster} while a gate is validated.
	anyCluster = "cluster"
	// maxMetricGatesSize is small because the gate after every node puts them in the history again.
	maxMetricGatesSize = 16 << 10
)

var (
	alarmName = regexp.MustCompile(`^\PC{1,255}$`)
	alarmARN  = regexp.MustCompile(`^arn:[a-z-]+:cloudwatch:[a-z0-9-]+:[0-9]{12}:alarm:\PC{1,255}$`)
	// variable matches what Grafana or a shell would have replaced.
	variable = regexp.MustCompile(`\$\{[^}]*\}?|\$[A-Za-z_]\w*`)
	tenantID = regexp.MustCompile(`^[\w!.*'()|-]{1,300}$`)
	username = regexp.MustCompile(`^[^:$\pC]{1,200}$`)
)

// checkPrometheusQuery leaves the query's syntax to the server, since each has its own dialect. The plan asks it.
func checkPrometheusQuery(ps *strict.Problems, at string, q api.PrometheusQuery) {
	const anAddress = "the server's address, such as https://prometheus.example.com"
	switch base, _, _ := strings.Cut(q.URL, "?"); {
	case q.URL == "":
		ps.Add(at+".url", "is missing; give %s", anAddress)
	case strings.Contains(base, "@"):
		ps.Add(at+".url", "holds a user name or password, which would enter the history; give username and token")
	case CheckProbeURL(q.URL) != nil:
		ps.Add(at+".url", "is not an http or https address; give %s", anAddress)
	default:
		checkQuery(ps, at+".url", q.URL)
	}
	// A variable that nothing replaces matches no series, so the gate would always pass. label_replace has its own.
	switch found := variable.FindString(q.Query); {
	case strings.TrimSpace(q.Query) == "":
		ps.Add(at+".query", `is missing; give one that returns series only while something is wrong, `+
			`such as ALERTS{alertstate="firing",severity="critical"}`)
	case found != "" && !strings.Contains(q.Query, "label_replace"):
		ps.Add(at+".query", "has %.60q, and only ${cluster} is replaced; write its value", found)
	}
	switch err := secrets.ValidateReferences(q.Token); {
	case err != nil:
		ps.Add(at+".token", "%v", err)
	case q.SigV4 && q.Token != "":
		ps.Add(at, "has both token and sigv4; keep one")
	case q.Username != "" && q.Token == "":
		ps.Add(at+".token", "is missing; give the password of username, as a secret reference")
	}
	if q.Username != "" && !username.MatchString(q.Username) {
		ps.Add(at+".username", "is not a plain user name; give the name alone, and its password as token")
	}
	optional(ps, at+".tenant", q.Tenant, tenantID, "a tenant ID, or several joined by |")
}

func checkAlarm(ps *strict.Problems, at, alarm string) {
	pattern := alarmName
	if strings.HasPrefix(alarm, "arn:") {
		pattern = alarmARN
	}
	required(ps, at, alarm, pattern, "an alarm's name, or an ARN such as arn:aws:cloudwatch:REGION:ACCOUNT:alarm:NAME")
}

func checkMetricGatesSize(ps *strict.Problems, checks []api.HealthCheck) {
	size := 0
	for _, check := range checks {
		if q := check.Prometheus; q != nil {
			size += len(q.URL) + len(q.Query) + len(q.Token)
		}
	}
	if size > maxMetricGatesSize {
		ps.Add("healthChecks", "has over %d KiB of Prometheus queries; make them alerting rules, and query ALERTS",
			maxMetricGatesSize>>10)
	}
}
