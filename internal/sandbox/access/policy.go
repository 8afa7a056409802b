package access

import (
	"path"
	"slices"
	"strings"

	authzv1 "k8s.io/api/authorization/v1"
)

// The access policies that the sandbox knows.
const (
	policyPrefix       = "arn:aws:eks::aws:cluster-access-policy/"
	ClusterAdminPolicy = policyPrefix + "AmazonEKSClusterAdminPolicy"
	AdminPolicy        = policyPrefix + "AmazonEKSAdminPolicy"
	AdminViewPolicy    = policyPrefix + "AmazonEKSAdminViewPolicy"
	EditPolicy         = policyPrefix + "AmazonEKSEditPolicy"
	ViewPolicy         = policyPrefix + "AmazonEKSViewPolicy"
)

// rule allows verbs on resources, written as resource.group. A nil list allows all.
type rule struct {
	verbs, resources []string
}

var (
	readVerbs         = []string{"get", "list", "watch"}
	writeVerbs        = []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"}
	workloadResources = strings.Fields(`configmaps endpoints events persistentvolumeclaims pods replicationcontrollers
		serviceaccounts services daemonsets.apps deployments.apps replicasets.apps statefulsets.apps
		horizontalpodautoscalers.autoscaling cronjobs.batch jobs.batch ingresses.networking.k8s.io
		networkpolicies.networking.k8s.io poddisruptionbudgets.policy`)
	readOnlyResources = strings.Fields(
		`namespaces limitranges resourcequotas controllerrevisions.apps endpointslices.discovery.k8s.io`)

	viewRule = rule{readVerbs, slices.Concat(workloadResources, readOnlyResources)}
	editRule = rule{writeVerbs, slices.Concat(workloadResources, []string{"secrets"})}

	policies = map[string][]rule{
		ClusterAdminPolicy: {{}},
		AdminViewPolicy:    {{verbs: readVerbs}},
		AdminPolicy: {
			viewRule, editRule,
			{writeVerbs, []string{"roles.rbac.authorization.k8s.io", "rolebindings.rbac.authorization.k8s.io"}},
		},
		EditPolicy: {viewRule, editRule},
		ViewPolicy: {viewRule},
		policyPrefix + "AmazonEKSSecretReaderPolicy": {{readVerbs, []string{"secrets"}}},
	}
)

// IsKnownPolicy reports whether an access policy exists.
func IsKnownPolicy(arn string) bool { return policies[arn] != nil }

// allows reports whether an access policy grants a request. As in EKS, access policies are separate from RBAC, and are
// checked only if RBAC grants nothing.
func (t *Table) allows(review authzv1.SubjectAccessReviewSpec) bool {
	entry, _ := t.Entry(strings.Join(review.Extra[entryKey], ""))
	var request authzv1.ResourceAttributes
	if review.ResourceAttributes != nil {
		request = *review.ResourceAttributes
	} else if review.NonResourceAttributes != nil {
		request.Verb = review.NonResourceAttributes.Verb
	}
	return slices.ContainsFunc(entry.Policies, func(a Association) bool { return a.allows(request) })
}

func (a Association) allows(request authzv1.ResourceAttributes) bool {
	inScope := len(a.Namespaces) == 0 || slices.ContainsFunc(a.Namespaces, func(pattern string) bool {
		matched, err := path.Match(pattern, request.Namespace)
		return err == nil && matched && request.Namespace != ""
	})
	resource := strings.TrimSuffix(request.Resource+"."+request.Group, ".")
	return inScope && slices.ContainsFunc(policies[a.PolicyARN], func(r rule) bool {
		return (r.verbs == nil || slices.Contains(r.verbs, request.Verb)) &&
			(r.resources == nil || slices.Contains(r.resources, resource))
	})
}
