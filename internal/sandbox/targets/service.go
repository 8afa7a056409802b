package targets

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

// Route implements awsapi.Service for Elastic Load Balancing. All but the calls about instance targets go to moto.
func (r *Registry) Route(call *awsapi.Call) func() (awsapi.Reply, error) {
	forward, form := r.Moto.Route(call), call.Form()
	ctx, arn := call.HTTP.Context(), form.Get("TargetGroupArn")
	switch call.Operation {
	case "DescribeTargetGroups", "DescribeLoadBalancers":
		return func() (awsapi.Reply, error) { return r.rewriteVPCID(call, forward) }
	case "DeleteTargetGroup":
		return func() (awsapi.Reply, error) {
			reply, err := forward()
			if reply.Status == http.StatusOK {
				r.RemoveGroup(arn)
			}
			return reply, err
		}
	case "RegisterTargets", "DeregisterTargets", "DescribeTargetHealth":
		return func() (awsapi.Reply, error) {
			if ours, err := r.IsInstanceType(ctx, call.Scope(), arn); err != nil || !ours {
				return forward() // moto also returns the error for a missing group
			}
			return r.serve(call, arn, requestedTargets(form))
		}
	}
	return forward
}

func requestedTargets(form url.Values) (ids []string) {
	for n := 1; form.Has(fmt.Sprintf("Targets.member.%d.Id", n)); n++ {
		ids = append(ids, form.Get(fmt.Sprintf("Targets.member.%d.Id", n)))
	}
	return ids
}

type response struct {
	XMLName xml.Name
	Result  struct {
		XMLName xml.Name
		Targets []description `xml:"TargetHealthDescriptions>member"`
	}
}

type description struct {
	ID     string `xml:"Target>Id"`
	State  State  `xml:"TargetHealth>State"`
	Reason string `xml:"TargetHealth>Reason,omitempty"`
}

var reasons = map[State]string{Draining: "Target.DeregistrationInProgress", Unused: "Target.NotRegistered"}

func (r *Registry) serve(call *awsapi.Call, arn string, ids []string) (awsapi.Reply, error) {
	var out response
	out.XMLName.Local = call.Operation + "Response"
	out.Result.XMLName.Local = call.Operation + "Result"
	switch call.Operation {
	case "RegisterTargets":
		r.Register(arn, ids...)
	case "DeregisterTargets":
		if err := r.Deregister(call.HTTP.Context(), call.Scope(), arn, ids...); err != nil {
			return awsapi.Reply{}, err
		}
	default:
		current := r.states(arn)
		if len(ids) == 0 {
			ids = slices.Sorted(maps.Keys(current))
		}
		for _, id := range ids {
			state := cmp.Or(current[id], Unused)
			out.Result.Targets = append(out.Result.Targets, description{ID: id, State: state, Reason: reasons[state]})
		}
	}
	return awsapi.XML(out)
}
