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
	lossOfScratch = "data-loss:PersistentVolume scratch"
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
		`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {%[2]s, capacity: {storage: 1Gi}, %[3]s}}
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
		documents(exposed(name, "")))
}

func survivorNamed(t *testing.T, survivors []api.Survivor, id string) api.Survivor {
	t.Helper()
	i := slices.IndexFunc(survivors, func(s api.Survivor) bool { return s.ID == id })
	require.GreaterOrEqual(t, i, 0, "%s is not among %v", id, survivors)
	return survivors[i]
}

// production is a cluster with one of each thing that a teardown must keep, stop or list.
type production struct {
	*world
	zone, zoneID, balancer string
	// related are the IDs of what other tools made for it in AWS.
	group, snapshot, efs, fsx string
}

func newProduction(t *testing.T) *production {
	w := withoutCluster(t)
	p := &production{world: w, zone: w.name + ".test"}
	p.makeRelated()
	cluster := plain()
	cluster.Tags = map[string]string{"aws:cloudformation:stack-name": w.name + "-stack"}
	cluster.Addons = []scenario.Addon{{Name: "aws-ebs-csi-driver"}}
	cluster.Manifests = fixtures.LoadBalancerController + fixtures.TargetGroupBindingCRD + fixtures.ACK +
		fixtures.ArgoCD +
		fixtures.ApplicationSetController + fixtures.FluxOperator + fixtures.StorageClasses + documents(
		fmt.Sprintf(plainCRD, "compositeresourcedefinitions", "CompositeResourceDefinition",
			"apiextensions.crossplane.io", "Cluster"),
		fmt.Sprintf(plainCRD, "kafkatopics", "KafkaTopic", "kafka.strimzi.io", "Namespaced"))
	w.addCluster(cluster)

	chart := w.chart("orders", "templates/all.yaml",
		documents(configMap("settings", "1"), configMap("owner", "1"), claim("data", "gp3"),
			`{apiVersion: rds.services.k8s.aws/v1alpha1, kind: DBInstance, metadata: {name: `+w.name+`}}`,
			`{apiVersion: kafka.strimzi.io/v1, kind: KafkaTopic, metadata: {name: events}}`,
			`{apiVersion: apiextensions.crossplane.io/v1, kind: CompositeResourceDefinition, metadata: {name: `+
				`xdatabases}}`))
	w.file("dns.yaml",
		fixtures.ExternalDNS("--interval=3s", "--policy=sync", "--txt-owner-id="+w.name, "--domain-filter="+p.zone))
	w.apply(`releases: [{name: orders, namespace: default, wait: false, chart: ` + chart + `}]
manifests:
  - {name: dns, path: dns.yaml}
  - {name: team, wait: false, objects: [{apiVersion: v1, kind: Namespace, metadata: {name: team}}, ` +
		bucket(w.name+"-own", "namespace: team") + `]}`).exits(0)

	owner := "ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: " +
		w.get("default", "configmap/owner", "{.metadata.uid}") + "}]"
	w.create(documents(
		bucket(w.name+"-owned", owner), deployment("web", "web", 1),
		strings.Replace(
			exposed("web", "external-dns.alpha.kubernetes.io/hostname: 'www."+p.zone+",www.elsewhere.test'"),
			"spec: {", "spec: {selector: {app: web}, ", 1),
		fmt.Sprintf(`{apiVersion: elbv2.k8s.aws/v1beta1, kind: TargetGroupBinding, metadata: {name: web},
  spec: {targetGroupARN: %q, serviceRef: {name: web, port: 80}}}`, p.group),
		generatedApplication("patched", `templatePatch: "spec: {syncPolicy: {automated: {selfHeal: true}}}"`),
		generatedApplication("rolling",
			`strategy: {type: RollingSync, rollingSync: {steps: [{matchExpressions: []}]}}`),
		fmt.Sprintf(`{apiVersion: fluxcd.controlplane.io/v1, kind: ResourceSet, metadata: {name: tenants,
  annotations: {sandbox.eksflow.io/manifests: %q}}}`, documents(exposed("tenants", ""))),
		staticVolume("scratch", "hostPath: {path: /mnt/scratch}"),
		staticVolume("shared", "csi: {driver: efs.csi.aws.com, volumeHandle: '"+p.efs+"::fsap-1'}"),
		staticVolume("fast", "csi: {driver: fsx.csi.aws.com, volumeHandle: "+p.fsx+"}"),
		staticVolume("gone", "csi: {driver: efs.csi.aws.com, volumeHandle: fs-0123}")))
	w.awaitMade(4, 1, 0)
	eventually(t, "the controllers to do their work", func() bool {
		return len(w.made("CreateBucket")) == 2 && len(w.made("CreateDBInstance")) == 1 &&
			len(w.made("UpsertRecord")) > 0 &&
			p.targets() == 1 && !strings.Contains(w.kubectl("get", "pvc,services"), "ending")
	})
	p.pointAtBalancer("legacy."+p.zone, w.get("default", "service/web", "{.status.loadBalancer.ingress[0].hostname}"))
	return p
}

func (p *production) makeRelated() {
	w, config := p.world, otherAWSUser()
	zone := &route53.CreateHostedZoneInput{Name: &p.zone, CallerReference: &p.zone}
	p.zoneID = *must(route53.NewFromConfig(config).CreateHostedZone(w.ctx, zone))(w).HostedZone.Id
	p.group = w.plantTargetGroup("eks:eks-cluster-name", w.name)
	compute := ec2.NewFromConfig(config)
	p.snapshot = *must(compute.CreateSnapshot(w.ctx,
		&ec2.CreateSnapshotInput{VolumeId: new(w.plant(ec2types.ResourceTypeVolume))}))(w).SnapshotId
	w.tag(p.snapshot, "ebs.csi.aws.com/cluster-name", w.name)
	p.efs = *must(efs.NewFromConfig(config).CreateFileSystem(w.ctx, &efs.CreateFileSystemInput{}))(w).FileSystemId
	lustre := &fsx.CreateFileSystemInput{
		FileSystemType: "LUSTRE", SubnetIds: []string{"subnet-a"}, StorageCapacity: new(int32(1200)),
	}
	p.fsx = *must(fsx.NewFromConfig(config).CreateFileSystem(w.ctx, lustre))(w).FileSystem.FileSystemId
	logs := &cloudwatchlogs.CreateLogGroupInput{LogGroupName: new("/aws/eks/" + w.name + "/cluster")}
	must(cloudwatchlogs.NewFromConfig(config).CreateLogGroup(w.ctx, logs))(w)
	stack := &cloudformation.CreateStackInput{StackName: new(w.name + "-stack"), TemplateBody: new(`{"Resources": {}}`)}
	must(cloudformation.NewFromConfig(config).CreateStack(w.ctx, stack))(w)
}

// pointAtBalancer makes a record as another tool would, and notes the load balancer's ARN.
func (p *production) pointAtBalancer(name, host string) {
	w := p.world
	must(route53.NewFromConfig(otherAWSUser()).ChangeResourceRecordSets(w.ctx, &route53.ChangeResourceRecordSetsInput{
		HostedZoneId: &p.zoneID,
		ChangeBatch: &route53types.ChangeBatch{Changes: []route53types.Change{{Action: "CREATE",
			ResourceRecordSet: &route53types.ResourceRecordSet{
				Name: &name, Type: "CNAME", TTL: new(int64(60)),
				ResourceRecords: []route53types.ResourceRecord{{Value: &host}},
			}}}},
	}))(w)
	for _, balancer := range must(elbv2.NewFromConfig(otherAWSUser()).
		DescribeLoadBalancers(w.ctx, nil))(w).LoadBalancers {
		if *balancer.DNSName == host {
			p.balancer = *balancer.LoadBalancerArn
		}
	}
}

func (p *production) targets() int {
	in := &elbv2.DescribeTargetHealthInput{TargetGroupArn: &p.group}
	return len(
		must(elbv2.NewFromConfig(otherAWSUser()).DescribeTargetHealth(p.ctx, in))(p.world).TargetHealthDescriptions)
}

func (p *production) protectBalancer(on string) {
	must(elbv2.NewFromConfig(otherAWSUser()).
		ModifyLoadBalancerAttributes(p.ctx, &elbv2.ModifyLoadBalancerAttributesInput{
			LoadBalancerArn: &p.balancer,
			Attributes:      []elbv2types.LoadBalancerAttribute{{Key: new("deletion_protection.enabled"), Value: &on}},
		}))(p.world)
}

func TestDefaultTeardownOfAProductionCluster(t *testing.T) {
	p := newProduction(t)
	var hash string
	for _, part := range []struct {
		name string
		run  func(*production)
	}{
		{"protected load balancers and data on nodes block it", (*production).isBlocked},
		{"a denied read is never taken for nothing there", (*production).listsDeniedReads},
		{"a cancel says how to put back what was changed", (*production).isRestoredAfterACancel},
		{"the dry run names what stays", func(p *production) { hash = p.plansToKeep() }},
		{
			"the hash holds while the cluster is busy, and the run keeps what it said",
			func(p *production) { p.keeps(hash) },
		},
	} {
		passed := t.Run(part.name, func(t *testing.T) {
			inPart := *p
			inPart.world = p.in(t)
			part.run(&inPart)
		})
		if !passed {
			return
		}
	}
}

func (p *production) isBlocked() {
	p.protectBalancer("true")
	p.kubectl("annotate", "service/tenants", lbAttributes+"=deletion_protection.enabled=true")
	p.writesNothing(func() {
		p.teardown().exits(3).says("load balancer "+p.balancer+": deletion protection is on",
			"Service default/tenants: it asks for deletion protection",
			"PersistentVolume scratch: it is a hostPath volume, of claim default/scratch",
			"--waive '"+lossOfScratch+"'")
	})
	p.protectBalancer("false")
	p.kubectl("annotate", "--overwrite", "service/tenants", lbAttributes+"=deletion_protection.enabled=false")
}

func (p *production) listsDeniedReads() {
	for _, denial := range []scenario.Fault{
		{Operation: "DescribeLoadBalancerAttributes"}, {Operation: "GetRole"}, {Operation: "DescribeLogGroups"},
		{Operation: "DescribeSnapshots"}, {UserAgent: "api/route53"},
	} {
		denial.Kind = scenario.Error
		denial.Status = 403
		denial.Code = "AccessDenied"
		p.t.Cleanup(p.fault(denial).remove)
	}
	planned := p.teardown("--dry-run", "--waive", lossOfScratch, "-o", "json").exits(3).report().Plan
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

func (p *production) isRestoredAfterACancel() {
	settings := func() string {
		return p.get("default", "pv,applicationsets,applications,resourcesets",
			`{range .items[*]}{.metadata.name} {.metadata.labels} {.metadata.annotations} {.spec}{"\n"}{end}`)
	}
	before := settings()
	hold := p.fault(scenario.Fault{Kind: scenario.KubeHold, Operation: "DELETE", Resource: "/services/"})
	defer hold.remove()
	run := p.teardown("--waive", lossOfScratch, "-o", "json")
	hold.awaitHits(1)
	require.NotContains(p.t, p.get("default", "applications", "{..syncPolicy}{..finalizers}"), "a")
	require.NotContains(p.t, p.get("default", "applicationsets", "{..strategy}"), "RollingSync")
	require.Equal(p.t, "disabled",
		p.get("default", "resourcesets/tenants", `{.metadata.annotations.fluxcd\.controlplane\.io/reconcile}`))
	p.eksflow("cancel", p.name).exits(0)
	<-run.done

	result := run.report()
	require.Equal(p.t, api.Cancelled, result.Outcome)
	require.NotContains(p.t,
		p.kubectl("get", "validatingadmissionpolicies,validatingadmissionpolicybindings"), "eksflow")
	require.NotEqual(p.t, before, settings())
	require.Contains(p.t, result.Message, result.Plan.Teardown.Restore)
	shell := exec.CommandContext(p.ctx, "/bin/sh", "-ec", result.Plan.Teardown.Restore)
	shell.Env = []string{"KUBECONFIG=" + p.backDoor(), "HOME=" + p.dir, "PATH=" + p.env["PATH"]}
	output, err := shell.CombinedOutput()
	require.NoError(p.t, err, string(output))
	require.Equal(p.t, before, settings())
}

func (p *production) plansToKeep() (hash string) {
	run := p.teardown("--dry-run", "--waive", lossOfScratch).exits(0).says(
		"+ DBInstance default/"+p.name+": kept", "+ KafkaTopic default/events: kept",
		"+ CompositeResourceDefinition xdatabases: kept",
		"+ Namespace team: kept", "+ PersistentVolumeClaim default/data: kept",
		"+ ConfigMap default/owner: kept, since its delete would take along Bucket default/"+p.name+"-owned",
		"- delete ConfigMap default/settings", "- delete Service default/web",
		"- delete TargetGroupBinding default/web",
		"- delete PersistentVolume scratch, with the cluster's nodes", "- DNS record www."+p.zone,
		"--external-resources delete")
	require.NotContains(p.t, run.output(), "+ PersistentVolume scratch")
	return strings.Fields(run.stdout.String())[1]
}

func (p *production) keeps(hash string) {
	p.kubectl("rollout", "restart", "deployment/web")
	p.create(documents(claim("later", "gp3"), bucket(p.name+"-later", ""),
		strings.Replace(ingress, "name: site,",
			`name: solver, labels: {acme.cert-manager.io/http01-solver: "true"},`, 1),
		`{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: preview}, spec: {syncPolicy: `+
			`{automated: {}}}}`))
	p.awaitMade(5, 2, 0)
	volumes := []string{p.volumeOf("data"), p.volumeOf("later")}

	result := p.eksflow("teardown", p.name, "--confirm", p.name, "--plan-hash", hash, "--waive", lossOfScratch, "-o",
		"json").exits(0).report()
	require.False(p.t, p.exists())
	require.Empty(p.t, slices.Concat(p.made("DeleteDBInstance"), p.made("DeleteBucket"), p.made("DeleteVolume")))
	require.ElementsMatch(p.t, append(volumes, p.group), p.left(p.name))
	require.Len(p.t, p.made("DeleteRecord"), 1, "external-dns outlived the Service by its interval")
	require.Zero(p.t, p.targets())
	require.Equal(p.t, lossOfScratch, result.Waivers[0].Waiver)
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
