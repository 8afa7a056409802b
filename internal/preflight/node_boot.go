package preflight

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// nodeBoot is what is known of how a source's new nodes will boot.
type nodeBoot struct {
	object string
	// nodes are the present ones.
	nodes []*node
	// userData has no comment lines. It may hold secrets, so no finding quotes it.
	userData string
	// customImage is set unless the image is known to be one of AWS's.
	customImage bool
	// userDataFix says where to change the user data.
	userDataFix string
}

// bootCheck returns a check of the sources whose nodes get their first kubelet of a minor, or of a later one.
func bootCheck(name string, minor api.Version, judge func(nodeBoot) []api.Finding) check {
	return check{
		name: name, applies: func(scope plan.PreflightScope) bool { return mayStartKubelets(scope, minor) },
		run: func(ctx context.Context, s *clusterState) ([]api.Finding, error) {
			boots, err := s.listBoots(ctx, minor)
			var findings []api.Finding
			for _, boot := range boots {
				findings = append(findings, judge(boot)...)
			}
			return notCheckedIfDenied(findings, err, "how new nodes boot")
		},
	}
}

func (s *clusterState) listBoots(ctx context.Context, minor api.Version) ([]nodeBoot, error) {
	sources, err := s.listNodeSources(ctx)
	if err != nil {
		return nil, err
	}
	var boots []nodeBoot
	for _, source := range sources {
		// Nodes that already run such a kubelet show that it starts.
		isOlder := func(n *node) bool { return n.Kubelet < minor }
		if len(source.nodes) > 0 && !slices.ContainsFunc(source.nodes, isOlder) {
			continue
		}
		boot, err := s.readBoot(ctx, source)
		if err != nil {
			return boots, err
		}
		boots = append(boots, boot)
	}
	return boots, nil
}

var commentLine = regexp.MustCompile(`(?m)^[ \t]*#.*$`)

func (s *clusterState) readBoot(ctx context.Context, source nodeSource) (nodeBoot, error) {
	if class := source.class; class != nil {
		return nodeBoot{
			object: "EC2NodeClass " + class.Name, nodes: source.nodes, customImage: class.alias().Family() == "",
			userData: commentLine.ReplaceAllString(class.Spec.UserData, ""), userDataFix: "in its userData",
		}, nil
	}
	config, err := s.Cluster.AWS.BootConfig(ctx, source.template)
	boot := nodeBoot{
		object: source.object, nodes: source.nodes, userData: commentLine.ReplaceAllString(config.UserData, ""),
		userDataFix: "in a new launch template version, and move the group to that version",
	}
	if err != nil || config.ImageID == "" {
		return boot, err
	}
	image, err := s.Cluster.AWS.Image(ctx, config.ImageID)
	boot.customImage = image.Parameter == ""
	if err != nil && isDenied(err) { // ec2:DescribeImages is optional.
		return boot, nil
	}
	return boot, err
}

// runs reports whether the OS image of any present node starts with a name.
func (b nodeBoot) runs(os string) bool {
	return slices.ContainsFunc(b.nodes, func(n *node) bool { return strings.HasPrefix(n.OSImage, os) })
}
