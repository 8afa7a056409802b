package eksctl

import "github.com/eksflow/eksflow/workflows/api"

func (c *converter) convertFargateProfiles() {
	iam := c.root.get("iam")
	for _, f := range c.root.get("fargateProfiles").computeItems() {
		profile := api.FargateProfile{Name: f.get("name").text(), Tags: readTags(f.get("tags"))}
		profile.PodExecutionRoleARN = f.get("podExecutionRoleARN").text()
		if profile.PodExecutionRoleARN == "" {
			profile.PodExecutionRoleARN = iam.get("fargatePodExecutionRoleARN").text()
		}
		if profile.PodExecutionRoleARN == "" {
			profile.PodExecutionRoleARN = c.iam.useBuiltIn(api.FargateRole,
				iam.get("fargatePodExecutionRolePermissionsBoundary"))
		}
		for _, selector := range f.get("selectors").items() {
			profile.Selectors = append(profile.Selectors, api.FargateSelector{
				Namespace: selector.get("namespace").text(), Labels: read[map[string]string](selector.get("labels")),
			})
		}
		profile.Subnets = c.fargateSubnets(f)
		f.dropEach(LeftOut, isStatus, "status")
		c.out.FargateProfiles = append(c.out.FargateProfiles, profile)
	}
	iam.dropEach(LeftOut, "no Fargate profile uses it; there is nothing to do",
		"fargatePodExecutionRoleARN", "fargatePodExecutionRolePermissionsBoundary")
}

const isStatus = "it describes a cluster that exists; there is nothing to do"

func (c *converter) fargateSubnets(profile *field) []string {
	if c.vpc == nil {
		profile.dropEach(NotEquivalent, notInVPC, "subnets")
		return []string{api.PrivateSubnets}
	}
	if ids := profile.get("subnets").texts(); ids != nil {
		return ids
	}
	ids := c.vpc.ids(true)
	if ids == nil {
		profile.note(Changed, "the file lists no private subnets, so this profile uses the cluster's; "+
			"set its subnets if any of those is public")
	}
	return ids
}
