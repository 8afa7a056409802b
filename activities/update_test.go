package activities

import (
	"fmt"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step/steptest"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestExistingUpdateIsAdoptedOnlyIfItMatches(t *testing.T) {
	for name, test := range map[string]struct {
		status, version       string
		isRetry, windowClosed bool
		want                  string
	}{
		"a running update to the same version": {status: "InProgress", version: "1.34", want: "existing"},
		"a running update to another version": {
			status: "InProgress", version: "1.33", want: "which this run did not start",
		},
		"another run's failed update":        {status: "Failed", version: "1.34", want: "sent"},
		"an earlier attempt's failed update": {status: "Failed", version: "1.34", isRetry: true, want: "existing"},
		"a closed window stops a new update": {
			status: "Failed", version: "1.34", windowClosed: true, want: "window closed",
		},
		"a closed window does not stop adoption": {
			status: "InProgress", version: "1.34", windowClosed: true, want: "existing",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := steptest.New(t)
			attempt := c.Attempt()
			attempt.IsRetry = test.isRetry
			if test.windowClosed {
				attempt.WindowCloses = time.Now()
			}
			c.AWS.Respond("GET /clusters/shop/updates", `{"updateIds":["existing"]}`)
			c.AWS.Respond("GET /clusters/shop/updates/existing", fmt.Sprintf(
				`{"update":{"id":"existing","status":%q,"createdAt":%d,"params":[{"type":"Version","value":%q}]}}`,
				test.status, time.Now().Unix()+1, test.version))
			op, err := startUpdate(t.Context(), attempt, api.Resource{Kind: api.ResourceControlPlane},
				matchVersion(plan.VersionUpdate{To: "1.34"}), func() (*types.Update, error) {
					return &types.Update{Id: new("sent")}, nil
				})
			if err != nil {
				require.ErrorContains(t, err, test.want)
				return
			}
			require.Equal(t, test.want, op.UpdateID)
		})
	}
}
