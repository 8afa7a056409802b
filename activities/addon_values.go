package activities

import (
	"context"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/plan"
)

// checkAddonValues adds a finding for each add-on whose configuration values EKS would refuse at one of its planned versions.
func (t *attempt) checkAddonValues(ctx context.Context, p *plan.Plan, writes []plan.AddonWrite, waivers []string) error {
	reported := map[string]bool{}
	for _, write := range writes {
		if reported[write.Name] {
			continue
		}
		fits := false
		switch schema, err := t.AWS.AddonSchema(ctx, write.Name, write.Version); {
		case cloud.IsDenied(err):
			p.NoteSchemaDenied(write, waivers)
		case err != nil:
			return err
		default:
			fits = p.CheckAddonValues(write, schema, waivers)
		}
		reported[write.Name] = !fits
	}
	return nil
}
