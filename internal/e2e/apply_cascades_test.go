package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDataDeletedWithAnAddonOrNodeGroupNeedsAWaiver(t *testing.T) {
	h := setupCluster(t, basicCluster())
	const group, addon = "nodeGroups: [{name: db, nodeRole: ROLE/node, scalingConfig: {minSize: 0, maxSize: 1, " +
		"desiredSize: %d}}]\n", "addons: [{name: coredns}]\n"
	h.apply(fmt.Sprintf(group, 1) + addon).wantExit(0)
	node := h.kubectl("get", "nodes", "-l", "eks.amazonaws.com/nodegroup=db", "-o",
		"jsonpath={.items[0].metadata.name}")
	volume := func(name, node string) string {
		return fmt.Sprintf(
			`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {capacity: {storage: 1Gi},
  accessModes: [ReadWriteOnce],
 local: {path: /mnt/disk}, claimRef: {namespace: default, name: %[1]s},
 nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In,
   values: [%s]}]}]}}}}`, name, node)
	}
	h.kubectlApply(yamlStream(volume("here", node), volume("elsewhere", "another-node"),
		`{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {nodeName: `+node+
			`, containers: [{name: main, image: db}]}}`))
	// As EKS installs an add-on's CRD.
	h.kubectlApply(strings.Replace(crd("zones", "DNS zones"), "metadata: {",
		"metadata: {labels: {app.kubernetes.io/name: coredns}, ", 1), "--field-manager", "eks")
	h.kubectl("wait", "--for", "condition=Established", "crd/zones.example.com")
	h.kubectlApply(`{apiVersion: example.com/v1, kind: Kzones, metadata: {name: shop}}`)

	waivers := func(file string) (all []string) {
		for _, blocker := range h.apply(file, "--prune", "--dry-run", "-o", "json").wantExit(3).
			decodeRun().Plan.Blockers() {
			all = append(all, "--waive="+blocker.Waiver)
		}
		return all
	}
	onNode := []string{"--waive=data-loss:PersistentVolume here", "--waive=data-loss:Pod default/bare"}
	all := append([]string{
		"--waive=data-loss:CustomResourceDefinition zones.example.com", "--waive=still-needed:add-on coredns",
	}, onNode...)
	require.ElementsMatch(t, onNode, waivers(fmt.Sprintf(group, 0)+addon), "a smaller group may lose any node")
	require.ElementsMatch(t, all, waivers(""))

	takenOver := fmt.Sprintf(group, 1) + "manifests: [{name: dns, forceConflicts: true, objects: [" +
		crd("zones", "DNS zones") + "]}]"
	h.apply(takenOver, "--prune", "--dry-run").wantExit(0).wantOutput("Delete add-on coredns, and leave its objects")

	h.apply("", append(all, "--prune")...).wantExit(0).wantOutput("- delete Kzones default/shop, with add-on coredns")
	require.Subset(t, h.awsWrites(), []string{"DeleteNodegroup db", "DeleteAddon coredns"})
}
