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

// rule allows verbs on resources, written as resource.group. Nil allows all.
type rule struct {
	verbs, resources []string
}

var (
	reads     = []string{"get", "list", "watch"}
	changes   = []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"}
	workloads = strings.Fields(`configmaps endpoints events persistentvolumeclaims pods replicationcontrollers
		serviceaccounts services daemonsets.apps deployments.apps replicasets.apps statefulsets.apps
		horizontalpodautoscalers.autoscaling cronjobs.batch jobs.batch ingresses.networking.k8s.io
		networkpolicies.networking.k8s.io poddisruptionbudgets.policy`)
	surroundings = strings.Fields(`namespaces limitranges resourcequotas controllerrevisions.apps endpointslices.discovery.k8s.io`)

	view = rule{reads, slices.Concat(workloads, surroundings)}
	edit = rule{changes, slices.Concat(workloads, []string{"secrets"})}

	policies = map[string][]rule{
		ClusterAdminPolicy: {{}},
		AdminViewPolicy:    {{verbs: reads}},
		AdminPolicy:        {view, edit, {changes, []string{"roles.rbac.authorization.k8s.io", "rolebindings.rbac.authorization.k8s.io"}}},
		EditPolicy:         {view, edit},
		ViewPolicy:         {view},
		policyPrefix + "AmazonEKSSecretReaderPolicy": {{reads, []string{"secrets"}}},
	}
)

// KnownPolicy says whether an access policy exists.
func KnownPolicy(arn string) bool { return policies[arn] != nil }

// Allows says whether an access policy grants a request. As in EKS, this is
// separate from RBAC, and asked only if RBAC grants nothing.
func (t *Table) Allows(review authzv1.SubjectAccessReviewSpec) bool {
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
		return (r.verbs == nil || slices.Contains(r.verbs, request.Verb)) && (r.resources == nil || slices.Contains(r.resources, resource))
	})
}
