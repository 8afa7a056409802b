package e2e_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/efs"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/aws-sdk-go-v2/service/fsx"
	"github.com/aws/aws-sdk-go-v2/service/route53"
	route53types "github.com/aws/aws-sdk-go-v2/service/route53/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/fixtures"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	scratchWaiver = "data-loss:PersistentVolume scratch"
	lbAttributes  = "service.beta.kubernetes.io/aws-load-balancer-attributes"
	// plainCRD takes a plural, a kind, a group and a scope.
	plainCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]s.%[3]s},` +
		` spec: {group: %[3]s, scope: %[4]s, names: {plural: %[1]s, kind: %[2]s}, versions: [{name: v1, served: true,` +
		` storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`
)

func bucket(name, metadata string) string {
	return fmt.Sprintf(`{apiVersion: s3.services.k8s.aws/v1alpha1, kind: Bucket, metadata: {name: %s, %s}}`,
		name, metadata)
}

// staticVolume is a PersistentVolume with its claim.
func staticVolume(name, source string) string {
	const size = `storageClassName: "", accessModes: [ReadWriteOnce]`
	return fmt.Sprintf(
		`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {%[2]s,
  capacity: {storage: 1Gi}, %[3]s}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %[1]s}, spec: {%[2]s, volumeName: %[1]s,
  resources: {requests: {storage: 1Gi}}}}`, name, size, source)
}

// generatedApplication is an ApplicationSet whose one Application keeps a LoadBalancer Service of the same name.
func generatedApplication(name, more string) string {
	return fmt.Sprintf(
		`{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, metadata: {name: %[1]s}, spec: {goTemplate: true,
  generators: [{list: {elements: [{app: %[1]s}]}}], %[2]s, template: {spec: {project: default},
  metadata: {name: "{{.app}}", annotations: {sandbox.eksflow.io/manifests: %[3]q}}}}}`, name, more,
		yamlStream(loadBalancerService(name, "")))
}

func survivorNamed(t *testing.T, survivors []api.Survivor, id string) api.Survivor {
	t.Helper()
	i := slices.IndexFunc(survivors, func(s api.Survivor) bool { return s.ID == id })
	require.GreaterOrEqual(t, i, 0, "%s is not among %v", id, survivors)
	return survivors[i]
}

// productionCluster is a cluster with one of each thing that a teardown must keep, stop or list.
type productionCluster struct {
	*harness
	zone, zoneID, balancer string
	// These are the IDs of AWS resources that other tools created for it.
	group, snapshot, efs, fsx string
}

func newProductionCluster(t *testing.T) *productionCluster {
	h := setupWorker(t)
	p := &productionCluster{harness: h, zone: h.name + ".test"}
	p.createRelatedResources()
	cluster := basicCluster()
	cluster.Tags = map[string]string{"aws:cloudformation:stack-name": h.name + "-stack"}
	cluster.Addons = []scenario.Addon{{Name: "aws-ebs-csi-driver"}}
	cluster.Manifests = fixtures.LoadBalancerController + fixtures.TargetGroupBindingCRD + fixtures.ACK +
		fixtures.ArgoCD +
		fixtures.ApplicationSetController + fixtures.FluxOperator + fixtures.StorageClasses + yamlStream(
		fmt.Sprintf(plainCRD, "compositeresourcedefinitions", "CompositeResourceDefinition",
			"apiextensions.crossplane.io", "Cluster"),
		fmt.Sprintf(plainCRD, "kafkatopics", "KafkaTopic", "kafka.strimzi.io", "Namespaced"))
	h.addCluster(cluster)

	chart := h.writeChart("orders", "templates/all.yaml",
		yamlStream(configMap("settings", "1"), configMap("owner", "1"), claim("data", "gp3"),
			`{apiVersion: rds.services.k8s.aws/v1alpha1, kind: DBInstance, metadata: {name: `+h.name+`}}`,
			`{apiVersion: kafka.strimzi.io/v1, kind: KafkaTopic, metadata: {name: events}}`,
			`{apiVersion: apiextensions.crossplane.io/v1, kind: CompositeResourceDefinition, metadata: {name: `+
				`xdatabases}}`))
	h.writeFile("dns.yaml",
		fixtures.ExternalDNS("--interval=3s", "--policy=sync", "--txt-owner-id="+h.name, "--domain-filter="+p.zone))
	h.apply(`releases: [{name: orders, namespace: default, wait: false, chart: ` + chart + `}]
manifests:
  - {name: dns, path: dns.yaml}
  - {name: team, wait: false, objects: [{apiVersion: v1, kind: Namespace, metadata: {name: team}}, ` +
		bucket(h.name+"-own", "namespace: team") + `]}`).wantExit(0)

	owner := "ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: " +
		h.getField("default", "configmap/owner", "{.metadata.uid}") + "}]"
	h.kubectlApply(yamlStream(
		bucket(h.name+"-owned", owner), deployment("web", "web", 1),
		strings.Replace(
			loadBalancerService("web",
				"external-dns.alpha.kubernetes.io/hostname: 'www."+p.zone+",www.elsewhere.test'"),
			"spec: {", "spec: {selector: {app: web}, ", 1),
		fmt.Sprintf(`{apiVersion: elbv2.k8s.aws/v1beta1, kind: TargetGroupBinding, metadata: {name: web},
  spec: {targetGroupARN: %q, serviceRef: {name: web, port: 80}}}`, p.group),
		generatedApplication("patched", `templatePatch: "spec: {syncPolicy: {automated: {selfHeal: true}}}"`),
		generatedApplication("rolling",
			`strategy: {type: RollingSync, rollingSync: {steps: [{matchExpressions: []}]}}`),
		fmt.Sprintf(`{apiVersion: fluxcd.controlplane.io/v1, kind: ResourceSet, metadata: {name: tenants,
  annotations: {sandbox.eksflow.io/manifests: %q}}}`, yamlStream(loadBalancerService("tenants", ""))),
		staticVolume("scratch", "hostPath: {path: /mnt/scratch}"),
		staticVolume("shared", "csi: {driver: efs.csi.aws.com, volumeHandle: '"+p.efs+"::fsap-1'}"),
		staticVolume("fast", "csi: {driver: fsx.csi.aws.com, volumeHandle: "+p.fsx+"}"),
		staticVolume("gone", "csi: {driver: efs.csi.aws.com, volumeHandle: fs-0123}")))
	h.waitForAWSResources(4, 1, 0)
	eventually(t, "the controllers to do their work", func() bool {
		return len(h.successfulEvents("CreateBucket")) == 2 && len(h.successfulEvents("CreateDBInstance")) == 1 &&
			len(h.successfulEvents("UpsertRecord")) > 0 &&
			p.targetCount() == 1 && !strings.Contains(h.kubectl("get", "pvc,services"), "ending")
	})
	p.addDNSRecord("legacy."+p.zone, h.getField("default", "service/web", "{.status.loadBalancer.ingress[0].hostname}"))
	return p
}

func (p *productionCluster) createRelatedResources() {
	h, config := p.harness, otherUserConfig()
	zone := &route53.CreateHostedZoneInput{Name: &p.zone, CallerReference: &p.zone}
	p.zoneID = *must(route53.NewFromConfig(config).CreateHostedZone(h.ctx, zone))(h).HostedZone.Id
	p.group = h.createTargetGroup("eks:eks-cluster-name", h.name)
	compute := ec2.NewFromConfig(config)
	p.snapshot = *must(compute.CreateSnapshot(h.ctx,
		&ec2.CreateSnapshotInput{VolumeId: new(h.createEC2Resource(ec2types.ResourceTypeVolume))}))(h).SnapshotId
	h.tag(p.snapshot, "ebs.csi.aws.com/cluster-name", h.name)
	p.efs = *must(efs.NewFromConfig(config).CreateFileSystem(h.ctx, &efs.CreateFileSystemInput{}))(h).FileSystemId
	lustre := &fsx.CreateFileSystemInput{
		FileSystemType: "LUSTRE", SubnetIds: []string{"subnet-a"}, StorageCapacity: new(int32(1200)),
	}
	p.fsx = *must(fsx.NewFromConfig(config).CreateFileSystem(h.ctx, lustre))(h).FileSystem.FileSystemId
	logs := &cloudwatchlogs.CreateLogGroupInput{LogGroupName: new("/aws/eks/" + h.name + "/cluster")}
	must(cloudwatchlogs.NewFromConfig(config).CreateLogGroup(h.ctx, logs))(h)
	stack := &cloudformation.CreateStackInput{StackName: new(h.name + "-stack"), TemplateBody: new(`{"Resources": {}}`)}
	must(cloudformation.NewFromConfig(config).CreateStack(h.ctx, stack))(h)
}

// addDNSRecord creates a record for a load balancer as another tool would, and notes the load balancer's ARN.
func (p *productionCluster) addDNSRecord(name, host string) {
	h := p.harness
	must(route53.NewFromConfig(otherUserConfig()).
		ChangeResourceRecordSets(h.ctx, &route53.ChangeResourceRecordSetsInput{
			HostedZoneId: &p.zoneID,
			ChangeBatch: &route53types.ChangeBatch{Changes: []route53types.Change{{Action: "CREATE",
				ResourceRecordSet: &route53types.ResourceRecordSet{
					Name: &name, Type: "CNAME", TTL: new(int64(60)),
					ResourceRecords: []route53types.ResourceRecord{{Value: &host}},
				}}}},
		}))(h)
	for _, balancer := range must(elbv2.NewFromConfig(otherUserConfig()).
		DescribeLoadBalancers(h.ctx, nil))(h).LoadBalancers {
		if *balancer.DNSName == host {
			p.balancer = *balancer.LoadBalancerArn
		}
	}
}

func (p *productionCluster) targetCount() int {
	in := &elbv2.DescribeTargetHealthInput{TargetGroupArn: &p.group}
	return len(
		must(elbv2.NewFromConfig(otherUserConfig()).
			DescribeTargetHealth(p.ctx, in))(p.harness).TargetHealthDescriptions)
}

func (p *productionCluster) setDeletionProtection(on string) {
	must(elbv2.NewFromConfig(otherUserConfig()).
		ModifyLoadBalancerAttributes(p.ctx, &elbv2.ModifyLoadBalancerAttributesInput{
			LoadBalancerArn: &p.balancer,
			Attributes:      []elbv2types.LoadBalancerAttribute{{Key: new("deletion_protection.enabled"), Value: &on}},
		}))(p.harness)
}

func TestDefaultTeardownOfAProductionCluster(t *testing.T) {
	p := newProductionCluster(t)
	var hash string
	for _, part := range []struct {
		name string
		run  func(*productionCluster)
	}{
		{"protected load balancers and data on nodes block it", (*productionCluster).testBlockers},
		{"a denied read is never taken for nothing there", (*productionCluster).testDeniedReads},
		{"a cancel says how to put back what was changed", (*productionCluster).testRestoreAfterCancel},
		{"the dry run names what stays", func(p *productionCluster) { hash = p.testDryRun() }},
		{
			"the hash holds while the cluster is busy, and the run keeps what it said",
			func(p *productionCluster) { p.testTeardown(hash) },
		},
	} {
		passed := t.Run(part.name, func(t *testing.T) {
			inPart := *p
			inPart.harness = p.forSubtest(t)
			part.run(&inPart)
		})
		if !passed {
			return
		}
	}
}

func (p *productionCluster) testBlockers() {
	p.setDeletionProtection("true")
	p.kubectl("annotate", "service/tenants", lbAttributes+"=deletion_protection.enabled=true")
	p.requireNoWrites(func() {
		p.teardown().wantExit(3).wantOutput("load balancer "+p.balancer+": deletion protection is on",
			"Service default/tenants: it asks for deletion protection",
			"PersistentVolume scratch: it is a hostPath volume, of claim default/scratch",
			"--waive '"+scratchWaiver+"'")
	})
	p.setDeletionProtection("false")
	p.kubectl("annotate", "--overwrite", "service/tenants", lbAttributes+"=deletion_protection.enabled=false")
}

func (p *productionCluster) testDeniedReads() {
	for _, denial := range []scenario.Fault{
		{Operation: "DescribeLoadBalancerAttributes"}, {Operation: "GetRole"}, {Operation: "DescribeLogGroups"},
		{Operation: "DescribeSnapshots"}, {UserAgent: "api/route53"},
	} {
		denial.Kind = scenario.Error
		denial.Status = 403
		denial.Code = "AccessDenied"
		p.t.Cleanup(p.addFault(denial).remove)
	}
	planned := p.teardown("--dry-run", "--waive", scratchWaiver, "-o", "json").wantExit(3).decodeRun().Plan
	require.Len(p.t, planned.Blockers(), 1)
	require.Equal(p.t, "deletion-protection:load balancers", planned.Blockers()[0].Waiver)
	for id, operation := range map[string]string{
		"/aws/eks/" + p.name + "/": "DescribeLogGroups", "tagged for " + p.name: "DescribeSnapshots",
		"www." + p.zone: "ListHostedZones",
	} {
		listed := survivorNamed(p.t, planned.Teardown.Inputs, id)
		require.True(p.t, listed.NotChecked)
		require.Contains(p.t, listed.Reason, operation+" was denied")
	}
	require.Contains(p.t, fmt.Sprint(planned.Teardown.Inputs), "IAM GetRole was denied")
}

func (p *productionCluster) testRestoreAfterCancel() {
	settings := func() string {
		return p.getField("default", "pv,applicationsets,applications,resourcesets",
			`{range .items[*]}{.metadata.name} {.metadata.labels} {.metadata.annotations} {.spec}{"\n"}{end}`)
	}
	before := settings()
	hold := p.addFault(scenario.Fault{Kind: scenario.KubeHold, Operation: "DELETE", Resource: "/services/"})
	defer hold.remove()
	run := p.teardown("--waive", scratchWaiver, "-o", "json")
	hold.waitForHits(1)
	require.NotContains(p.t, p.getField("default", "applications", "{..syncPolicy}{..finalizers}"), "a")
	require.NotContains(p.t, p.getField("default", "applicationsets", "{..strategy}"), "RollingSync")
	require.Equal(p.t, "disabled",
		p.getField("default", "resourcesets/tenants", `{.metadata.annotations.fluxcd\.controlplane\.io/reconcile}`))
	p.eksflow("cancel", p.name).wantExit(0)
	<-run.done

	result := run.decodeRun()
	require.Equal(p.t, api.OutcomeCancelled, result.Outcome)
	require.NotContains(p.t,
		p.kubectl("get", "validatingadmissionpolicies,validatingadmissionpolicybindings"), "eksflow")
	require.NotEqual(p.t, before, settings())
	require.Contains(p.t, result.Message, result.Plan.Teardown.Restore)
	shell := exec.CommandContext(p.ctx, "/bin/sh", "-ec", result.Plan.Teardown.Restore)
	shell.Env = []string{"KUBECONFIG=" + p.adminKubeconfig(), "HOME=" + p.dir, "PATH=" + p.env["PATH"]}
	output, err := shell.CombinedOutput()
	require.NoError(p.t, err, string(output))
	require.Equal(p.t, before, settings())
}

func (p *productionCluster) testDryRun() (hash string) {
	run := p.teardown("--dry-run", "--waive", scratchWaiver).wantExit(0).wantOutput(
		"+ DBInstance default/"+p.name+": kept", "+ KafkaTopic default/events: kept",
		"+ CompositeResourceDefinition xdatabases: kept",
		"+ Namespace team: kept", "+ PersistentVolumeClaim default/data: kept",
		"+ ConfigMap default/owner: kept, since its delete would also delete Bucket default/"+p.name+"-owned",
		"- delete ConfigMap default/settings", "- delete Service default/web",
		"- delete TargetGroupBinding default/web",
		"- delete PersistentVolume scratch, with the cluster's nodes", "- DNS record www."+p.zone,
		"--external-resources delete")
	require.NotContains(p.t, run.output(), "+ PersistentVolume scratch")
	return strings.Fields(run.stdout.String())[1]
}

func (p *productionCluster) testTeardown(hash string) {
	p.kubectl("rollout", "restart", "deployment/web")
	p.kubectlApply(yamlStream(claim("later", "gp3"), bucket(p.name+"-later", ""),
		strings.Replace(ingress, "name: site,",
			`name: solver, labels: {acme.cert-manager.io/http01-solver: "true"},`, 1),
		`{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: preview}, spec: {syncPolicy: `+
			`{automated: {}}}}`))
	p.waitForAWSResources(5, 2, 0)
	volumes := []string{p.volumeOf("data"), p.volumeOf("later")}

	result := p.eksflow("teardown", p.name, "--confirm", p.name, "--plan-hash", hash, "--waive", scratchWaiver, "-o",
		"json").wantExit(0).decodeRun()
	require.False(p.t, p.clusterExists())
	require.Empty(p.t,
		slices.Concat(p.successfulEvents("DeleteDBInstance"), p.successfulEvents("DeleteBucket"),
			p.successfulEvents("DeleteVolume")))
	require.ElementsMatch(p.t, append(volumes, p.group), p.taggedResources(p.name))
	require.Len(p.t, p.successfulEvents("DeleteRecord"), 1, "external-dns outlived the Service by its interval")
	require.Zero(p.t, p.targetCount())
	require.Equal(p.t, scratchWaiver, result.Waivers[0].Waiver)
	for _, write := range p.kubeWrites() {
		require.NotRegexp(p.t,
			`^DELETE .*/(kafkatopics|compositeresourcedefinitions|persistentvolumeclaims)/|^DELETE `+
				`.*/(team|owner)$`, write)
	}

	for _, id := range append(volumes, "default/"+p.name, "default/events", "team/"+p.name+"-own",
		"default/"+p.name+"-later",
		p.group, p.snapshot, p.efs, p.fsx, p.name+"-stack", "/aws/eks/"+p.name+"/cluster", "legacy."+p.zone) {
		require.False(p.t, survivorNamed(p.t, result.Survivors, id).NotChecked, id)
	}
	require.True(p.t, survivorNamed(p.t, result.Survivors, "www.elsewhere.test").NotChecked)
	require.Contains(p.t, survivorNamed(p.t, result.Survivors, p.group).Reason, "Targets registered now: none")
	for _, absent := range []string{"fs-0123", "www." + p.zone, "OIDC provider", "containerinsights"} {
		require.NotContains(p.t, fmt.Sprint(result.Survivors), absent)
	}
}
