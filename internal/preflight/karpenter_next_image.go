package preflight

import (
	"context"
	"fmt"
	"slices"

	"github.com/eksflow/eksflow/internal/ami"
	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// checkPlannedImages returns a blocker for each set of images that would leave a pool without working nodes.
func (s *clusterState) checkPlannedImages(ctx context.Context) (findings []api.Finding, err error) {
	for _, planned := range s.Scope.Images {
		fault, err := s.faultOfImages(ctx, planned)
		if err != nil {
			return findings, err
		}
		if fault != "" {
			findings = append(findings, newFinding(api.SeverityBlocker,
				fmt.Sprintf("EC2NodeClass %s on %s", planned.Class, planned.Minor),
				"give another image for "+planned.Minor.String()+" in nodePools", "%s", fault))
		}
	}
	return findings, nil
}

// faultOfImages says what is wrong with planned images. It is empty if nothing is known to be.
func (s *clusterState) faultOfImages(ctx context.Context, planned plan.PlannedImages) (string, error) {
	if alias := aws.AMIAlias(planned.Terms.Alias()); alias != "" {
		if found, err := s.Cluster.AWS.HasImage(ctx, alias, planned.Minor); !found {
			return fmt.Sprintf("the alias %s has no image for %s", alias, planned.Minor), err
		}
		return faultOfFamily(planned, string(alias), ami.FamilyOfAlias(string(alias))), nil
	}
	var images []aws.SelectedImage
	for _, term := range planned.Terms {
		// Only a rollback writes tags, which the class had before.
		if len(term.Tags) > 0 {
			return "", nil
		}
		selected, err := s.Cluster.AWS.SelectImages(ctx, term)
		if len(selected) == 0 {
			return fmt.Sprintf("%s names no image that this account can use in this region", term), err
		}
		images = append(images, selected...)
	}
	return faultOfSelected(planned, images, s.Scope.To < s.Scope.From), nil
}

func faultOfSelected(planned plan.PlannedImages, images []aws.SelectedImage, rollback bool) string {
	for _, image := range images {
		// A pool may have lagged before the upgrade, so a rollback may restore an older image.
		if minor := ami.MinorInName(image.Name); minor > planned.Minor ||
			minor != 0 && minor < planned.Minor && !rollback {
			return fmt.Sprintf("by its name, the image %s is for %s", image.Name, minor)
		}
		if fault := faultOfFamily(planned, image.Name, ami.FamilyInName(image.Name)); fault != "" {
			return fault
		}
	}
	for _, needed := range planned.Architectures {
		if !slices.ContainsFunc(images, func(image aws.SelectedImage) bool { return image.Architecture == needed }) {
			return fmt.Sprintf("it needs an image for %s too, which %s lacks; list several with commas", needed,
				planned.Terms)
		}
	}
	return ""
}

// faultOfFamily refuses a change of family, since that decides the format of a class's user data and its disks.
func faultOfFamily(planned plan.PlannedImages, image, family string) string {
	if family == "" || slices.Contains([]string{"", "Custom", family}, planned.Family) {
		return ""
	}
	return fmt.Sprintf("%s is of the family %s, and the class is set up for %s, which eksflow does not change",
		image, family, planned.Family)
}
