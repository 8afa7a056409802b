package sweep

import (
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/problem"
)

// RetainVolumes tags the volumes with these IDs as retained, except the waived ones, so that no sweep deletes them. It
// returns a problem.NotYet until it has read every tag back.
func RetainVolumes(ctx context.Context, session *aws.Session, cluster string, ids, waived []string) error {
	volumes, err := Volumes(ctx, session, ids)
	if err != nil {
		return err
	}
	return tagAsRetained(ctx, session, cluster, volumes, waived)
}

// RetainAllVolumes is RetainVolumes for every volume that a sweep of the cluster could delete.
func RetainAllVolumes(ctx context.Context, session *aws.Session, cluster string, waived []string) error {
	volumes, err := listTaggedVolumes(ctx, session, cluster)
	if err != nil {
		return err
	}
	volumes = slices.DeleteFunc(volumes, func(volume teardown.AWSResource) bool {
		return !volume.CreatedByController(cluster)
	})
	return tagAsRetained(ctx, session, cluster, volumes, waived)
}

func tagAsRetained(
	ctx context.Context, session *aws.Session, cluster string, volumes []teardown.AWSResource, waived []string,
) error {
	var pending error
	for _, volume := range volumes {
		if volume.Tags[teardown.RetainedTag] == cluster || volume.Managed || slices.Contains(waived, volume.ID) {
			continue
		}
		if err := session.TagEC2Resource(ctx, volume.ID, teardown.RetainedTag, cluster); err != nil {
			return err
		}
		pending = problem.Await("EC2 to show the volumes' new tags")
	}
	return pending
}
