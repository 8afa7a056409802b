package nodes_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step/steptest"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	ownConfig       = `{"maxUnavailablePercentage":10,"updateStrategy":"MINIMAL"}`
	temporaryConfig = `{"maxUnavailable":4,"updateStrategy":"MINIMAL"}`
	overrideTag     = "maxUnavailablePercentage=10 changed to maxUnavailable=4"
	webPath         = "/clusters/shop/node-groups/web"
)

// configuredGroup is the managed node group web, with 12 nodes.
type configuredGroup struct {
	*steptest.Cluster
	t           *testing.T
	config, tag string
	// running is the type of an update that EKS lists as in progress. outcome is how a new one ends.
	running, outcome string
	writes           []string
}

func newConfiguredGroup(t *testing.T, config, tag string) *configuredGroup {
	g := &configuredGroup{Cluster: steptest.New(t), t: t, config: config, tag: tag, outcome: "Successful"}
	handle := func(key string, respond func(body string) string) {
		g.AWS.Handle(key, func(r awstest.Request) (string, *awstest.Error) { return respond(r.Body), nil })
	}
	handle("GET "+webPath, func(string) string {
		tags := "{}"
		if g.tag != "" {
			tags = fmt.Sprintf("{%q:%q}", plan.UpdateConfigTag, g.tag)
		}
		return fmt.Sprintf(`{"nodegroup":{"nodegroupName":"web","nodegroupArn":"web","status":"ACTIVE",`+
			`"scalingConfig":{"desiredSize":12},"updateConfig":%s,"tags":%s}}`, g.config, tags)
	})
	handle("GET /clusters/shop/updates", func(string) string {
		if g.running == "" {
			return `{}`
		}
		return `{"updateIds":["other"]}`
	})
	handle("GET /clusters/shop/updates/other", func(string) string {
		return fmt.Sprintf(`{"update":{"id":"other","type":%q,"status":"InProgress"}}`, g.running)
	})
	handle("GET /clusters/shop/updates/ours", func(string) string {
		return fmt.Sprintf(`{"update":{"id":"ours","type":"ConfigUpdate","status":%q}}`, g.outcome)
	})
	handle("POST "+webPath+"/update-config", func(body string) string {
		var in map[string]json.RawMessage
		_ = json.Unmarshal([]byte(body), &in)
		if g.writes = append(g.writes, "configure"); g.outcome == "Successful" {
			g.config = string(in["updateConfig"])
		}
		return `{"update":{"id":"ours","type":"ConfigUpdate","status":"InProgress"}}`
	})
	handle("POST /tags/web", func(body string) string {
		var in struct{ Tags map[string]string }
		_ = json.Unmarshal([]byte(body), &in)
		g.tag, g.writes = in.Tags[plan.UpdateConfigTag], append(g.writes, "tag")
		return `{}`
	})
	handle("DELETE /tags/web", func(string) string {
		g.tag, g.writes = "", append(g.writes, "untag")
		return `{}`
	})
	return g
}

func (g *configuredGroup) record(surge api.Surge) (*plan.Override, error) {
	return nodes.RecordOverride(awstest.WriteContext(g.t, guard.Approval{}), g.Attempt(), "web", surge)
}

// restore polls a few times, and returns the last answer.
func (g *configuredGroup) restore(request nodes.RestoreRequest) (err error) {
	request.Group = "web"
	restorer := nodes.Restorer{RestoreRequest: request}
	for range 3 {
		err = restorer.Poll(awstest.WriteContext(g.t, guard.Approval{}), g.Attempt())
		if _, waiting := errors.AsType[*problem.NotYet](err); !waiting {
			break
		}
	}
	return err
}

func TestOverrideIsRecordedOnlyIfItChangesTheBatch(t *testing.T) {
	for surge, want := range map[api.Surge]string{
		api.SurgePercent(33): overrideTag, api.SurgePercent(10): "", 2: "",
		50: "maxUnavailablePercentage=10 changed to maxUnavailable=6",
		1:  "maxUnavailablePercentage=10 changed to maxUnavailable=1",
	} {
		g := newConfiguredGroup(t, ownConfig, "")
		override, err := g.record(surge)
		require.NoError(t, err)
		require.Equal(t, want, g.tag, surge)
		require.Equal(t, want != "", override != nil, surge)
	}
}

func TestOverrideThatIsStillInPlaceIsNotRecordedOver(t *testing.T) {
	g := newConfiguredGroup(t, temporaryConfig, overrideTag)
	_, err := g.record(6)
	require.ErrorContains(t, err, "Set maxUnavailablePercentage=10")
	require.Empty(t, g.writes)
}

func TestRestoreLeavesTheGroupAsItsOwnerHasIt(t *testing.T) {
	const theirs = `{"maxUnavailable":3}`
	ours := &plan.Override{Own: api.SurgePercent(10), Temporary: 4}
	for name, test := range map[string]struct {
		config, tag, want string
		override          *plan.Override
		writes            []string
	}{
		"after a roll":           {temporaryConfig, overrideTag, ownConfig, nil, []string{"configure", "untag"}},
		"tagged and not changed": {ownConfig, overrideTag, ownConfig, nil, []string{"untag"}},
		"changed by its owner":   {theirs, overrideTag, theirs, ours, []string{"untag"}},
		"restored already":       {ownConfig, "", ownConfig, ours, nil},
		"a tag that was edited":  {theirs, "1 changed to 3", theirs, nil, []string{"untag"}},
		"untagged by Terraform":  {temporaryConfig, "", ownConfig, ours, []string{"tag", "configure", "untag"}},
	} {
		t.Run(name, func(t *testing.T) {
			g := newConfiguredGroup(t, test.config, test.tag)
			require.NoError(t, g.restore(nodes.RestoreRequest{Override: test.override}))
			require.JSONEq(t, test.want, g.config)
			require.Equal(t, test.writes, g.writes)
			require.Empty(t, g.tag)
		})
	}
}

func TestRestoreKeepsTheTagUntilTheSettingIsBack(t *testing.T) {
	t.Run("during a roll", func(t *testing.T) {
		g := newConfiguredGroup(t, temporaryConfig, overrideTag)
		g.running = "VersionUpdate"
		require.ErrorContains(t, g.restore(nodes.RestoreRequest{}), "EKS takes no change to it during EKS update other")
		require.Empty(t, g.writes)
	})
	t.Run("while the override is on its way", func(t *testing.T) {
		g := newConfiguredGroup(t, ownConfig, overrideTag)
		g.running = "ConfigUpdate"
		steptest.RequireWaiting(t, g.restore(nodes.RestoreRequest{}), "EKS update other")
		require.Empty(t, g.writes)
	})
	t.Run("before EKS lists it", func(t *testing.T) {
		g := newConfiguredGroup(t, ownConfig, overrideTag)
		g.outcome = "InProgress"
		started := []api.Operation{{UpdateID: "ours", Type: "ConfigUpdate"}}
		steptest.RequireWaiting(t, g.restore(nodes.RestoreRequest{Started: started}), "EKS update ours")
		require.Empty(t, g.writes)
	})
	t.Run("if its update fails", func(t *testing.T) {
		g := newConfiguredGroup(t, temporaryConfig, overrideTag)
		g.outcome = "Failed"
		require.ErrorContains(t, g.restore(nodes.RestoreRequest{}), "ended Failed")
		require.Equal(t, []string{"configure"}, g.writes)
	})
}

func TestDeletedGroupNeedsNoRestore(t *testing.T) {
	g := newConfiguredGroup(t, temporaryConfig, overrideTag)
	g.AWS.Fail("GET "+webPath, http.StatusNotFound, "ResourceNotFoundException", "No node group found")
	require.NoError(t, g.restore(nodes.RestoreRequest{}))
	require.Empty(t, g.writes)
}
