package eks

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/ec2api"
	"github.com/eksflow/eksflow/internal/sandbox/iamapi"
	"github.com/eksflow/eksflow/internal/sandbox/network"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// route is one operation of the API.
type route struct {
	operation string
	// pattern may have {cluster}, which must then exist, and {resource}, {id} and {arn}.
	pattern string
	handle  func(*Service, *request) (any, error)
	// prepare, if set, runs first and without the lock.
	prepare func(*Service, *request) error
}

var routes = []route{
	{"CreateCluster", "POST /clusters", withBody((*Service).createCluster), nil},
	{"ListClusters", "GET /clusters", (*Service).listClusters, nil},
	{"DescribeCluster", "GET /clusters/{cluster}", (*Service).describeCluster, nil},
	{
		"UpdateClusterVersion", "POST /clusters/{cluster}/updates", withBody((*Service).updateClusterVersion),
		(*Service).fetchNodes,
	},
	{"UpdateClusterConfig", "POST /clusters/{cluster}/update-config", withBody((*Service).updateClusterConfig), nil},
	{
		"AssociateEncryptionConfig",
		"POST /clusters/{cluster}/encryption-config/associate", withBody((*Service).associateEncryptionConfig), nil,
	},
	{"DeleteCluster", "DELETE /clusters/{cluster}", (*Service).deleteCluster, nil},
	{"ListUpdates", "GET /clusters/{cluster}/updates", (*Service).listUpdates, nil},
	{"DescribeUpdate", "GET /clusters/{cluster}/updates/{id}", (*Service).describeUpdate, nil},
	{"DescribeClusterVersions", "GET /cluster-versions", (*Service).describeClusterVersions, nil},

	{"ListInsights", "POST /clusters/{cluster}/insights", withBody((*Service).listInsights), nil},
	{"DescribeInsight", "GET /clusters/{cluster}/insights/{id}", (*Service).describeInsight, nil},
	{"StartInsightsRefresh", "POST /clusters/{cluster}/insights-refresh", (*Service).startInsightsRefresh, nil},
	{"DescribeInsightsRefresh", "GET /clusters/{cluster}/insights-refresh", (*Service).describeInsightsRefresh, nil},

	{
		"CreateNodegroup", "POST /clusters/{cluster}/node-groups", withBody((*Service).createNodegroup),
		(*Service).fetchTemplate,
	},
	{"ListNodegroups", "GET /clusters/{cluster}/node-groups", (*Service).listNodegroups, nil},
	{"DescribeNodegroup", "GET /clusters/{cluster}/node-groups/{resource}", (*Service).describeNodegroup, nil},
	{
		"UpdateNodegroupVersion", "POST /clusters/{cluster}/node-groups/{resource}/update-version",
		withBody((*Service).updateNodegroupVersion), (*Service).fetchTemplate,
	},
	{
		"UpdateNodegroupConfig", "POST /clusters/{cluster}/node-groups/{resource}/update-config",
		withBody((*Service).updateNodegroupConfig), nil,
	},
	{"DeleteNodegroup", "DELETE /clusters/{cluster}/node-groups/{resource}", (*Service).deleteNodegroup, nil},

	{"CreateAddon", "POST /clusters/{cluster}/addons", withBody((*Service).createAddon), nil},
	{"ListAddons", "GET /clusters/{cluster}/addons", (*Service).listAddons, nil},
	{
		"DescribeAddon",
		"GET /clusters/{cluster}/addons/{resource}", (*Service).describeAddon, (*Service).refreshAddonHealth,
	},
	{"UpdateAddon", "POST /clusters/{cluster}/addons/{resource}/update", withBody((*Service).updateAddon), nil},
	{"DeleteAddon", "DELETE /clusters/{cluster}/addons/{resource}", (*Service).deleteAddon, nil},
	{"DescribeAddonConfiguration", "GET /addons/configuration-schemas", (*Service).describeAddonConfiguration, nil},
	{"DescribeAddonVersions", "GET /addons/supported-versions", (*Service).describeAddonVersions, nil},

	{
		"CreateFargateProfile",
		"POST /clusters/{cluster}/fargate-profiles", withBody((*Service).createFargateProfile), nil,
	},
	{"ListFargateProfiles", "GET /clusters/{cluster}/fargate-profiles", (*Service).listFargateProfiles, nil},
	{
		"DescribeFargateProfile",
		"GET /clusters/{cluster}/fargate-profiles/{resource}", (*Service).describeFargateProfile, nil,
	},
	{
		"DeleteFargateProfile",
		"DELETE /clusters/{cluster}/fargate-profiles/{resource}", (*Service).deleteFargateProfile, nil,
	},

	{"CreateCapability", "POST /clusters/{cluster}/capabilities", withBody((*Service).createCapability), nil},
	{"ListCapabilities", "GET /clusters/{cluster}/capabilities", (*Service).listCapabilities, nil},
	{"DescribeCapability", "GET /clusters/{cluster}/capabilities/{resource}", (*Service).describeCapability, nil},
	{"DeleteCapability", "DELETE /clusters/{cluster}/capabilities/{resource}", (*Service).deleteCapability, nil},

	{"CreateAccessEntry", "POST /clusters/{cluster}/access-entries", withBody((*Service).createAccessEntry), nil},
	{"ListAccessEntries", "GET /clusters/{cluster}/access-entries", (*Service).listAccessEntries, nil},
	{"DescribeAccessEntry", "GET /clusters/{cluster}/access-entries/{resource}", (*Service).describeAccessEntry, nil},
	{
		"UpdateAccessEntry",
		"POST /clusters/{cluster}/access-entries/{resource}", withBody((*Service).updateAccessEntry), nil,
	},
	{"DeleteAccessEntry", "DELETE /clusters/{cluster}/access-entries/{resource}", (*Service).deleteAccessEntry, nil},
	{
		"AssociateAccessPolicy", "POST /clusters/{cluster}/access-entries/{resource}/access-policies",
		withBody((*Service).associateAccessPolicy), nil,
	},
	{
		"ListAssociatedAccessPolicies", "GET /clusters/{cluster}/access-entries/{resource}/access-policies",
		(*Service).listAssociatedAccessPolicies, nil,
	},
	{
		"DisassociateAccessPolicy", "DELETE /clusters/{cluster}/access-entries/{resource}/access-policies/{id}",
		(*Service).disassociateAccessPolicy, nil,
	},

	{
		"CreatePodIdentityAssociation", "POST /clusters/{cluster}/pod-identity-associations",
		withBody((*Service).createPodIdentityAssociation), nil,
	},
	{
		"ListPodIdentityAssociations",
		"GET /clusters/{cluster}/pod-identity-associations", (*Service).listPodIdentityAssociations, nil,
	},
	{
		"DescribePodIdentityAssociation", "GET /clusters/{cluster}/pod-identity-associations/{resource}",
		(*Service).describePodIdentityAssociation, nil,
	},
	{
		"UpdatePodIdentityAssociation", "POST /clusters/{cluster}/pod-identity-associations/{resource}",
		withBody((*Service).updatePodIdentityAssociation), nil,
	},
	{
		"DeletePodIdentityAssociation", "DELETE /clusters/{cluster}/pod-identity-associations/{resource}",
		(*Service).deletePodIdentityAssociation, nil,
	},

	{"TagResource", "POST /tags/{arn}", withBody((*Service).tagResource), nil},
	{"UntagResource", "DELETE /tags/{arn}", (*Service).untagResource, nil},
	{"ListTagsForResource", "GET /tags/{arn}", (*Service).listTagsForResource, nil},
}

// request is a call with the values that routing extracted from it.
type request struct {
	*awsapi.Call
	query url.Values
	id    string
	token *string
	tags  map[string]string
	// cluster is set if the route names one.
	cluster  *cluster
	behavior scenario.Behavior
	// template is set by fetchTemplate if the body names one.
	template *ec2api.TemplateVersion
	// nodes is set by fetchNodes for a rollback.
	nodes nodeSnapshot
	// roles and subnets are set by fetchReferences: those in the body that exist, by ARN and by ID.
	roles   map[string]*iamapi.Role
	subnets map[string]network.Subnet
}

func (r *request) key() clusterKey { return clusterKey{r.Caller.Account, r.Region, r.Cluster} }

func withBody[In any](handle func(*Service, *request, In) (any, error)) func(*Service, *request) (any, error) {
	return func(s *Service, r *request) (any, error) {
		var in In
		if len(r.Body) > 0 {
			if err := json.Unmarshal(r.Body, &in); err != nil {
				return nil, awsapi.Errorf(http.StatusBadRequest, "BadRequestException", "Invalid request body: %v", err)
			}
		}
		return handle(s, r, in)
	}
}

// Route implements awsapi.Service.
func (s *Service) Route(call *awsapi.Call) func() (awsapi.Reply, error) {
	line := call.HTTP.Method + " " + call.HTTP.URL.EscapedPath()
	for _, rt := range routes {
		if values, ok := matchRoute(rt.pattern, line); ok {
			r := newRequest(call, rt.operation, values)
			return func() (awsapi.Reply, error) { return s.serve(rt, r) }
		}
	}
	call.Operation = line
	call.Write = call.HTTP.Method != http.MethodGet
	if below, ok := strings.CutPrefix(call.HTTP.URL.Path, "/clusters/"); ok {
		call.Cluster, _, _ = strings.Cut(below, "/")
	}
	return func() (awsapi.Reply, error) {
		// Return 400: clients would retry a 5xx, and would read a 404 as a missing resource.
		return awsapi.Reply{}, awsapi.Errorf(http.StatusBadRequest, "UnsupportedOperationException",
			"The sandbox does not implement the EKS operation %s", line)
	}
}

func matchRoute(pattern, line string) (map[string]string, bool) {
	want := strings.Split(pattern, "/")
	got := strings.Split(line, "/")
	if len(want) != len(got) {
		return nil, false
	}
	values := map[string]string{}
	for i, part := range want {
		value, err := url.PathUnescape(got[i])
		switch {
		case err == nil && value != "" && strings.HasPrefix(part, "{"):
			values[strings.Trim(part, "{}")] = value
		case part != got[i]:
			return nil, false
		}
	}
	return values, true
}

func newRequest(call *awsapi.Call, operation string, values map[string]string) *request {
	var body struct {
		Name           string            `json:"name"`
		NodegroupName  string            `json:"nodegroupName"`
		AddonName      string            `json:"addonName"`
		ProfileName    string            `json:"fargateProfileName"`
		CapabilityName string            `json:"capabilityName"`
		PrincipalARN   string            `json:"principalArn"`
		Namespace      string            `json:"namespace"`
		ServiceAccount string            `json:"serviceAccount"`
		Tags           map[string]string `json:"tags"`
		Token          *string           `json:"clientRequestToken"`
	}
	call.Operation = operation
	call.Write = !strings.HasPrefix(operation, "Describe") && !strings.HasPrefix(operation, "List") &&
		operation != "StartInsightsRefresh"
	if call.Write && json.Unmarshal(call.Body, &body) == nil {
		call.Request = call.Body
	}
	query := call.HTTP.URL.Query()
	call.Cluster = cmp.Or(values["cluster"], body.Name)
	call.Resource = cmp.Or(values["resource"], body.NodegroupName, body.AddonName, body.ProfileName,
		body.CapabilityName, body.PrincipalARN, query.Get("nodegroupName"), query.Get("addonName"))
	if body.ServiceAccount != "" {
		call.Resource = body.Namespace + "/" + body.ServiceAccount
	}
	if arn := values["arn"]; arn != "" {
		call.Cluster, call.Resource = namesInARN(arn)
	}
	return &request{
		Call: call, query: query, id: cmp.Or(values["id"], values["arn"]), token: body.Token, tags: body.Tags,
	}
}

func (s *Service) serve(rt route, r *request) (awsapi.Reply, error) {
	if r.token != nil && (len(*r.token) < 33 || len(*r.token) > 126) {
		return awsapi.Reply{},
			invalidParameter("The client request token parameter must be between 33 and 126 characters.")
	}
	if err := r.checkTags(); err != nil {
		return awsapi.Reply{}, err
	}
	if err := s.fetchReferences(r); err != nil {
		return awsapi.Reply{}, err
	}
	if rt.prepare != nil {
		if err := rt.prepare(s, r); err != nil {
			return awsapi.Reply{}, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r.cluster = s.clusters[r.key()]
	r.behavior = s.behavior(r.Cluster)
	if r.cluster == nil && strings.Contains(rt.pattern, "{cluster}") {
		return awsapi.Reply{}, clusterNotFound(r)
	}
	if r.token != nil && r.cluster != nil && *r.behavior.ReplayTokens {
		if first, ok := r.cluster.replies[r.Operation+*r.token]; ok {
			return first, nil
		}
	}
	out, err := rt.handle(s, r)
	if err != nil {
		return awsapi.Reply{}, err
	}
	reply, err := awsapi.JSON(out)
	if err == nil && r.token != nil && r.cluster != nil {
		r.cluster.replies[r.Operation+*r.token] = reply
	}
	return reply, err
}

func clusterNotFound(r *request) error {
	const text = "No cluster found for name: %s."
	if *r.behavior.NotFoundAsClientError {
		return awsapi.Errorf(http.StatusBadRequest, "ClientException", text, r.Cluster)
	}
	return notFound(text, r.Cluster)
}
