package validate

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/util/jsonpath"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/secrets/redact"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	maxHooks = 20
	aPoint   = "beforeControlPlane, afterControlPlane, beforeNodes or afterNodes"
)

var conditionType = regexp.MustCompile(`^[A-Za-z][\w./-]{0,315}$`)

func checkHooks(ps *strict.Problems, hooks []api.Hook) {
	if len(hooks) > maxHooks {
		ps.Add("hooks", "has %d items; give at most %d", len(hooks), maxHooks)
		return
	}
	if sizeOf(hooks) > maxHopStepsSize {
		ps.Add("hooks", "take over %d kB; move their scripts into images or ConfigMaps", maxHopStepsSize/1000)
	}
	eachUnique(ps, "hooks", hooks, func(h api.Hook) string { return h.Name }, checkHook)
}

func checkHook(ps *strict.Problems, at string, h api.Hook) {
	required(ps, at+".name", h.Name, healthCheckName, "a name of up to 40 small letters, digits and hyphens")
	if h.When == "" {
		ps.Add(at+".when", "is missing; give %s", aPoint)
	}
	checkPoint(ps, at+".when", h.When)
	if slices.Contains(h.Versions, 0) {
		ps.Add(at+".versions", "has an empty item; give minors, such as \"1.34\"")
	}
	kinds := []bool{spec.IsGiven(h.Job), h.URL != "", h.WaitFor != nil}
	switch {
	case len(slices.DeleteFunc(kinds, func(given bool) bool { return !given })) != 1:
		ps.Add(at, "needs exactly one of job, url and waitFor")
	case h.WaitFor != nil:
		checkWaitFor(ps, at+".waitFor", *h.WaitFor)
	case h.URL != "":
		checkHookURL(ps, at+".url", h.URL)
	default:
		if _, err := ParseJob(h.Job); err != nil {
			ps.Add(at+".job", "%v", err)
		}
	}
	if h.Token != "" && h.URL == "" {
		ps.Add(at+".token", "applies only with url; remove it")
	} else if err := secrets.ValidateReferences(h.Token); err != nil {
		ps.Add(at+".token", "%v", err)
	}
}

// checkHookURL allows a secret reference as the whole URL, since a webhook's path is often its credential.
func checkHookURL(ps *strict.Problems, at, address string) {
	if strings.HasPrefix(address, "${") && secrets.HasReference(address) {
		if err := secrets.ValidateReferences(address); err != nil {
			ps.Add(at, "%v", err)
		}
		return
	}
	if err := CheckProbeURL(address); err != nil {
		ps.Add(at, "%v", err)
	}
	checkQuery(ps, at, address)
}

func checkPoint(ps *strict.Problems, at string, point api.Point) {
	if point != "" && spec.PointRank(point) < 0 {
		ps.Add(at, "is %.40q; give %s", point, aPoint)
	}
}

func checkWaitFor(ps *strict.Problems, at string, w api.WaitFor) {
	required(ps, at+".apiVersion", w.APIVersion, anyWord, "an API version, such as apps/v1")
	required(ps, at+".kind", w.Kind, pathSegment, "a kind, such as Deployment")
	required(ps, at+".name", w.Name, pathSegment, "an object's name")
	optional(ps, at+".namespace", w.Namespace, dnsLabel, aLabel)
	optional(ps, at+".condition", w.Condition, conditionType, "the type of a condition, such as Ready")
	expanded := spec.ExpandWait(w, "", 0, "")
	switch {
	case w.IsSecret():
		ps.Add(at, "is a Secret, whose content the status would show; wait for another object")
	case w.Field == "" && w.Condition == "":
		ps.Add(at, "needs a field with its value, a condition, or both")
	case w.Field != "" && w.Value == "":
		ps.Add(at+".value", "is missing; give what the field must equal")
	case w.Field == "" && w.Value != "":
		ps.Add(at+".field", "is missing; give the JSONPath of the field that must have the value")
	case strings.Contains(expanded.Name+expanded.Value, "${"):
		ps.Add(at, "has an unknown placeholder; name and value may have ${cluster}, ${hop} and ${point}")
	case len(w.Field)+len(w.Value) > 2000:
		ps.Add(at, "has a field and a value of over 2000 characters; wait for something shorter, such as a revision")
	case w.Field != "":
		if err := parseField(w.Field); err != nil {
			ps.Add(at+".field", "is not a JSONPath: %v; write it like .status.sync.revision", err)
		}
	}
}

//workflowcheck:ignore
func parseField(field string) error { return jsonpath.New("field").Parse(spec.FieldTemplate(field)) }

// checkHookSecrets reports the hooks that hold a credential, unless the history is encrypted.
func checkHookSecrets(ps *strict.Problems, prefix string, hooks []api.Hook, encrypted bool) {
	const message = "holds a literal secret, which Temporal's history would keep; " + secrets.LiteralAdvice +
		". If a run was started with it, rotate it"
	for i, hook := range hooks {
		at := fmt.Sprintf("%shooks[%d]", prefix, i)
		if !encrypted && len(redact.Credentials(hook.URL)) > 0 {
			ps.Add(at+".url", "%s", message)
		}
		if !encrypted && hook.Token != "" && !secrets.HasReference(hook.Token) {
			ps.Add(at+".token", "%s", message)
		}
	}
}
