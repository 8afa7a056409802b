package validate

import (
	"regexp"
	"slices"

	"github.com/eksflow/eksflow/internal/ami"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/workflows/api"
)

// maxImageTerms is the EC2NodeClass CRD's limit.
const maxImageTerms = 30

var (
	poolName = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$`)
	// imageName has EC2's characters for a name, and its wildcards.
	imageName  = regexp.MustCompile(`^[\w ()\[\]./'@*?-]{3,128}$`)
	imageAlias = regexp.MustCompile(`^((al2|al2023)@(latest|v\d{8})|bottlerocket@(latest|v?\d+\.\d+\.\d+)|` +
		`windows20\d\d@latest)$`)
	imageParameter = regexp.MustCompile(`^[\w./:-]{2,1000}$`)
)

func checkKarpenter(ps *strict.Problems, o api.UpgradeStrategy) {
	if o.Karpenter != "" && !slices.Contains(o.Karpenter.Values(), o.Karpenter) {
		ps.Add("karpenter", "is %.40q; give hold or free", o.Karpenter)
	}
	for _, name := range spec.SortedKeys(o.NodePools) {
		if !poolName.MatchString(name) {
			ps.Add("nodePools", "has the key %.80q; give the name of a NodePool", name)
			continue
		}
		at, images := "nodePools."+name+".images", o.NodePools[name].Images
		if len(images) == 0 {
			ps.Add(at, `is missing; give an image for each minor, such as {"1.34": ami-0123456789abcdef0}`)
		}
		for _, minor := range spec.SortedKeys(images) {
			checkImages(ps, at+"."+minor.String(), images[minor])
		}
	}
}

func checkImages(ps *strict.Problems, at, list string) {
	terms := ami.ParseTerms(list)
	if len(terms) > maxImageTerms {
		ps.Add(at, "has %d images; give at most %d", len(terms), maxImageTerms)
		return
	}
	for _, term := range terms {
		switch {
		case term.Alias != "" && len(terms) > 1:
			ps.Add(at, "has an alias beside another image; an alias covers every architecture, so give it alone")
		case term.Alias != "" && !imageAlias.MatchString(term.Alias):
			ps.Add(at, "is %.80q; give an alias such as al2023@v20260101, bottlerocket@v1.51.0 or windows2022@latest",
				term.Alias)
		case term.Alias != "", term.ID != "", imageParameter.MatchString(term.SSMParameter):
		case !imageName.MatchString(term.Name):
			ps.Add(at, "has %.80q; give an AMI's ID or name, an alias or an SSM parameter, "+
				"with commas between those of several architectures", term)
		}
	}
}
