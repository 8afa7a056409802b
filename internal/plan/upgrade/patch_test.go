package upgrade_test

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/ami"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	standard                            = ami.Kind(types.AMITypesAl2023X8664Standard)
	oldRelease, newRelease, nextRelease = "1.33.4-20260101", "1.33.4-20260201", "1.33.5-20260301"
)

func patchRequest() upgrade.Request {
	request := upgrade.Request{Relative: api.Current}
	request.Patching, request.RollSelfManaged = request.WithLatest(), true
	return request
}

// withOffers adds newRelease for 1.33, and a release for 1.34.
func withOffers(state plan.State) plan.State {
	state.Images = map[string]plan.ImageOffer{
		standard.Key(33): {Release: ami.Release{Version: newRelease, ID: "ami-20260201"}},
		standard.Key(34): {Release: ami.Release{Version: "1.34.3-20260201", ID: "ami-34"}},
	}
	return state
}

func datedImage(date string) ami.Image {
	image := ami.Parse(standard.NamePrefix(33) + date)
	image.ID = "ami-" + date
	return image
}

// withGroupOn returns a cluster on 1.33 whose group web has a release, and one node with an AMI.
func withGroupOn(release, imageID string) plan.State {
	state := withOffers(plantest.State(33))
	group := plantest.NodeGroup("web", 33, types.AMITypes(standard))
	group.Spec.ReleaseVersion = release
	state.NodeGroups = append(state.NodeGroups, group)
	state.Nodes = []plan.Node{
		{Name: "a", Kind: plan.ManagedNode, Group: "web", Kubelet: 33, Ready: true, Image: ami.Image{ID: imageID}},
	}
	return state
}

func TestPatchOfAManagedGroup(t *testing.T) {
	missing := func(why plan.ImageProblem) func(*plan.State, *upgrade.Request) {
		return func(s *plan.State, _ *upgrade.Request) { s.Images[standard.Key(33)] = plan.ImageOffer{Missing: why} }
	}
	custom := func(version api.Version, given string) func(*plan.State, *upgrade.Request) {
		return func(s *plan.State, r *upgrade.Request) {
			spec := &s.NodeGroups[0].Spec
			spec.AMIType, spec.LaunchTemplate.Version, s.Nodes[0].Kubelet = types.AMITypesCustom, "9", version
			r.NodeGroups = map[string]api.NodeGroupChoice{"web": {LaunchTemplateVersion: given}}
		}
	}
	const notPatched = "warning not-patched:node group web"
	for name, test := range map[string]struct {
		release, image, title, finding string
		change                         func(*plan.State, *upgrade.Request)
	}{
		"an old one rolls": {
			release: oldRelease, title: "Patch node group web from image " + oldRelease + " to " + newRelease,
		},
		"a current one stays": {release: newRelease, image: "ami-20260201"},
		"a newer one stays":   {release: nextRelease, image: "ami-20260301"},
		"a roll that EKS shows as done, with an old node left, is repeated": {
			release: newRelease, image: "ami-20260101",
			title: "Patch the remaining nodes of node group web to image " + newRelease,
		},
		"no release is old enough": {release: oldRelease, change: missing(plan.ImageTooYoung), finding: notPatched},
		"the releases cannot be read": {
			release: oldRelease, change: missing(plan.ImageUnreadable),
			finding: string(api.SeverityCouldNotCheck) + " node-image:node group web",
		},
		"a custom AMI stays":                   {change: custom(33, ""), finding: notPatched},
		"even if it is a minor behind":         {change: custom(32, ""), finding: notPatched},
		"or is given an earlier upgrade's one": {change: custom(33, "7"), finding: notPatched},
		"a custom AMI takes a later template version": {
			change: custom(33, "10"), title: "Roll node group web to launch template version 10, staying on 1.33",
		},
		"and repeats it while a node has another AMI": {
			release: "ami-2", image: "ami-1", change: custom(33, "9"),
			title: "Roll node group web to launch template version 9, staying on 1.33",
		},
		"also outside a patch, to go back": {
			release: "ami-2", image: "ami-1",
			title: "Roll node group web to launch template version 9, staying on 1.33",
			change: func(s *plan.State, r *upgrade.Request) {
				*r = upgrade.Request{Version: 33}
				custom(33, "9")(s, r)
			},
		},
		"AL2 past its last minor blocks nothing": {
			finding: notPatched,
			change: func(s *plan.State, _ *upgrade.Request) {
				s.NodeGroups[0].Spec.AMIType, s.NodeGroups[0].Spec.Version = types.AMITypesAl2X8664, 32
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			state, request := withGroupOn(test.release, test.image), patchRequest()
			if test.change != nil {
				test.change(&state, &request)
			}
			p, err := upgrade.Plan(request, state)
			require.NoError(t, err)
			require.Equal(t, listOf(test.title), plantest.Titles(p))
			require.Equal(t, listOf(test.finding), plantest.Checks(p.Findings))
			for _, roll := range plantest.Intents(t, p, plan.RollNodeGroup) {
				require.Equal(t, test.image != "", roll.Retry)
			}
		})
	}
}

func listOf(item string) []string {
	if item == "" {
		return nil
	}
	return []string{item}
}

func TestNewTemplateKeepsAReleaseThatIsNewerThanTheFixedOne(t *testing.T) {
	state, request := withGroupOn(nextRelease, ""), patchRequest()
	state.NodeGroups[0].Spec.LaunchTemplate.Version = "1"
	request.NodeGroups = map[string]api.NodeGroupChoice{"web": {LaunchTemplateVersion: "2"}}
	rolls := plantest.Intents(t, planUpgrade(t, request, state), plan.RollNodeGroup)
	require.Equal(t, nextRelease, rolls[0].Image.Release)
}

func TestVerificationOfAPatchSeesTheImage(t *testing.T) {
	expect := planUpgrade(t, patchRequest(), withGroupOn(oldRelease, "ami-20260101")).Hops[0].Expect
	require.Contains(t, expect.Check(33, withGroupOn(oldRelease, "ami-20260101")).Unmet[0], "to be on image")
	require.Contains(t, expect.Check(33, withGroupOn(newRelease, "ami-20260101")).Unmet[0], "1 of 1 nodes do not run")
	require.Empty(t, expect.Check(33, withGroupOn(newRelease, "ami-20260201")).Unmet)
	require.Empty(t, expect.Check(33, withGroupOn(nextRelease, "ami-20260301")).Unmet)
}

func TestUpgradeFixesItsImagesIfItCan(t *testing.T) {
	state := withGroupOn(oldRelease, "")
	p := planUpgrade(t, upgrade.Request{Version: 34}, state)
	require.Equal(t, api.ImageReleases{"AL2023_x86_64_STANDARD/1.34": "1.34.3-20260201"}, p.Upgrade.ImageReleases)
	require.Equal(t, "1.34.3-20260201", plantest.Intents(t, p, plan.RollNodeGroup)[0].Image.Release)
	require.Empty(t, planUpgrade(t, upgrade.Request{Version: 33}, state).Actions, "only a patch rolls for an image")

	for _, why := range []plan.ImageProblem{plan.ImageUnreadable, plan.ImageUnpublished} {
		state.Images[standard.Key(34)] = plan.ImageOffer{Missing: why}
		p = planUpgrade(t, upgrade.Request{Version: 34}, state)
		require.Empty(t, p.Findings)
		require.Equal(t, upgrade.CheckImage, p.NotChecked[0].Check)
	}

	request := upgrade.Request{Version: 34}
	request.MinImageAge = api.Duration(time.Hour)
	state.Images[standard.Key(34)] = plan.ImageOffer{Missing: plan.ImageTooYoung}
	p, err := upgrade.Plan(request, state)
	require.NoError(t, err)
	require.Contains(t, p.Blockers()[0].Message, "has been out for 1h")
}

func TestReplacementOfAnAL2GroupGetsTheFixedReleaseAndNotTheOldOne(t *testing.T) {
	state := withOffers(plantest.State(32))
	state.NodeGroups = []plan.Observed[api.NodeGroup]{plantest.NodeGroup("web", 32, types.AMITypesAl2X8664)}
	state.NodeGroups[0].Spec.ReleaseVersion = "1.32.3-20251126"
	request := upgrade.Request{Version: 34}
	request.ReplaceAL2 = true
	p := planUpgrade(t, request, state)
	require.Equal(t, newRelease, plantest.Intents(t, p, plan.ReplaceNodeGroup)[0].Replacement.New.ReleaseVersion)
	require.Equal(t, "1.34.3-20260201", plantest.Intents(t, p, plan.RollNodeGroup)[0].Image.Release)

	state.Images = nil
	p = planUpgrade(t, request, state)
	require.Empty(t, plantest.Intents(t, p, plan.ReplaceNodeGroup)[0].Replacement.New.ReleaseVersion)
}

func TestPatchOfASelfManagedGroup(t *testing.T) {
	old, current, newer := datedImage("20260101"), datedImage("20260201"), datedImage("20260301")
	acme := ami.Image{ID: "ami-acme", Name: "acme"}
	following := ami.Parse("resolve:ssm:/aws/service/eks/optimized-ami/1.33/amazon-linux-2023/x86_64/standard/" +
		"recommended/image_id")
	for name, test := range map[string]struct {
		template, node                    ami.Image
		given, nodeFrom, release, finding string
		rolls                             bool
	}{
		"an old template":                {template: old, node: old, rolls: true, release: newRelease},
		"a cancelled roll's old node":    {template: current, node: old, rolls: true, release: newRelease},
		"a current group":                {template: current, node: current},
		"a newer group":                  {template: newer, node: newer},
		"a newer template keeps its own": {template: newer, node: old, rolls: true, release: "20260301"},
		"a deregistered image": {
			template: current, node: ami.Image{ID: "ami-gone", Name: "ami-gone"}, rolls: true, release: newRelease,
		},
		"a template that resolves the newest": {
			template: following, node: old, rolls: true, release: newRelease,
			finding: "warning node-group-ami:Auto Scaling group own",
		},
		"and has done so": {template: following, node: newer},
		"a custom image":  {template: acme, node: acme, finding: "warning not-patched:Auto Scaling group own"},
		"with the template version that a cancelled roll set": {template: acme, node: acme, given: "2", rolls: true},
		"or with an earlier one": {
			template: acme, node: acme, given: "1", finding: "warning not-patched:Auto Scaling group own",
		},
		"an old template whose version the file still names": {
			template: old, node: old, given: "2", nodeFrom: "2", rolls: true, release: newRelease,
		},
		"also with a node from an earlier one": {
			template: old, node: old, given: "2", rolls: true, release: newRelease,
		},
		"a given version that only the template has reached": {
			template: current, node: current, given: "2", rolls: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			state, request := withOffers(plantest.State(33)), patchRequest()
			state.ScalingGroups = []plan.ScalingGroup{{
				Name: "own", Instances: []string{"i-1"}, TemplateVersion: "2", Image: test.template,
				InstanceTemplates: map[string]string{"i-1": cmp.Or(test.nodeFrom, "1")},
			}}
			node := plan.Node{Name: "a", Kind: plan.SelfManagedNode, Instance: "i-1", Kubelet: 33, Image: test.node}
			state.Nodes = []plan.Node{node}
			request.NodeGroups = map[string]api.NodeGroupChoice{"own": {LaunchTemplateVersion: test.given}}
			p := planUpgrade(t, request, state)
			require.Equal(t, listOf(test.finding), plantest.Checks(p.Findings))
			require.Equal(t, test.rolls, p.HasChanges())
			require.Equal(t, test.rolls, p.HopScope.Drains(node), "the preflight checks its pods")
			for _, roll := range plantest.Intents(t, p, plan.RollScalingGroup) {
				require.Equal(t, test.release, roll.Image.Release)
			}
		})
	}
}

func TestPatchOfANodePool(t *testing.T) {
	acme := func(id string, day int64) []ami.Image {
		return []ami.Image{{ID: id, Name: "acme", CreatedAt: time.Unix(day*86400, 0)}}
	}
	const notPatched = "warning not-patched:NodePool spot"
	old, current := datedImage("20260101"), datedImage("20260201")
	for name, test := range map[string]struct {
		terms, given, want, finding string
		class                       plan.ClassImages
		node                        ami.Image
		blocked                     bool
	}{
		"a dated alias moves":            {terms: "al2023@v20260101", node: old, want: "al2023@v20260201"},
		"a rerun waits for the old node": {terms: "al2023@v20260201", node: old, want: "al2023@v20260201"},
		"a current alias stays":          {terms: "al2023@v20260201", node: current},
		"a newer alias stays":            {terms: "al2023@v20260301", node: datedImage("20260301")},
		"latest is left to Karpenter":    {terms: "al2023@latest", node: current},
		"which may be behind":            {terms: "al2023@latest", node: old, finding: notPatched},
		"the ID of an image of AWS's moves": {
			terms: old.ID, class: plan.ClassImages{Selected: []ami.Image{old}}, node: old, want: current.ID,
		},
		"a custom ID stays": {
			terms: "ami-1", class: plan.ClassImages{Selected: acme("ami-1", 1)}, finding: notPatched,
		},
		"unless a newer one is given": {
			terms: "ami-1", given: "ami-2", node: acme("ami-1", 1)[0], want: "ami-2",
			class: plan.ClassImages{Selected: acme("ami-1", 1), Given: acme("ami-2", 2)},
		},
		"an older one that is given is not taken": {
			terms: "ami-2", given: "ami-1", finding: notPatched,
			class: plan.ClassImages{Selected: acme("ami-2", 2), Given: acme("ami-1", 1)},
		},
		"GitOps keeps its alias, and blocks nothing": {
			terms: "al2023@v20260101", node: old, finding: notPatched,
			class: plan.ClassImages{Reconciler: plan.Reconciler{Name: "Argo CD"}},
		},
		"a budget of zero is not waited for again": {
			terms: "al2023@v20260201", node: old, blocked: true, finding: notPatched,
		},
	} {
		t.Run(name, func(t *testing.T) {
			pool := plan.NodePool{Name: "spot", Class: "class", Images: test.class, DriftBlocked: test.blocked}
			pool.Images.Terms = ami.ParseTerms(test.terms)
			state, request := withOffers(withPools(33, 33, pool)), patchRequest()
			state.Nodes[0].Image = test.node
			if test.given != "" {
				request.NodePools = givingImages(33, "spot", map[api.Version]string{33: test.given}).NodePools
			}
			p := planUpgrade(t, request, state)
			require.Equal(t, listOf(test.finding), plantest.Checks(p.Findings))
			if test.want == "" {
				require.Empty(t, p.Actions)
				return
			}
			require.ElementsMatch(t, []string{"nodepools.hold/1.33", "nodepool.release/spot/1.33"}, poolActionIDs(p))
			release := plantest.Intents(t, p, plan.ReleaseNodePool)[0]
			require.Equal(t, test.want, release.Images.String())
			require.True(t, release.IsOutdated(state.Nodes[0]))
			require.True(t, p.HopScope.Drains(state.Nodes[0]))
		})
	}
}

func TestUpgradeWithLatestImagesMovesADatedAlias(t *testing.T) {
	request := patchRequest()
	request.Relative = api.Next
	state := withOffers(withPools(33, 33, poolWithImages("spot", "class", "al2023@v20250101")))
	releases := plantest.Intents(t, planUpgrade(t, request, state), plan.ReleaseNodePool)
	require.Len(t, releases, 1)
	require.Equal(t, "al2023@v20260201", releases[0].Images.String())
}

func TestPatchRecreatesOnlyFargatePodsThatAnotherShowsToBeOld(t *testing.T) {
	onFargate := func(state plan.State, patches ...int) plan.State {
		state.HasFargateProfiles = true
		for i, patch := range patches {
			state.Nodes = append(state.Nodes,
				plan.Node{Name: string(rune('f' + i)), Kind: plan.FargateNode, Kubelet: 33, KubeletPatch: patch})
		}
		return state
	}
	require.Empty(t, planUpgrade(t, patchRequest(), onFargate(plantest.State(33), 4, 4)).Actions)
	p := planUpgrade(t, patchRequest(), onFargate(plantest.State(33), 4, 10))
	require.Len(t, plantest.Intents(t, p, plan.RecreateFargatePods), 1)
	require.Equal(t, []string{"f"}, p.HopScope.Patched)

	require.Equal(t, planUpgrade(t, patchRequest(), onFargate(withGroupOn(oldRelease, ""), 4, 4)).Hash,
		planUpgrade(t, patchRequest(), onFargate(withGroupOn(oldRelease, ""), 4, 10)).Hash, "pods come and go")
}

func TestPatchLowersNoAddonAndIsBlockedByNoneThatIsAhead(t *testing.T) {
	for name, test := range map[string]struct{ installed, pin, want string }{
		"latest":       {installed: "v1.11.4-eksbuild.9", want: "v1.12.1-eksbuild.10"},
		"withdrawn":    {installed: "v1.13.0-eksbuild.1"},
		"an older pin": {installed: "v1.12.1-eksbuild.10", pin: "v1.11.4-eksbuild.10"},
		"a newer pin":  {installed: "v1.11.4-eksbuild.9", pin: "v1.12.1-eksbuild.9", want: "v1.12.1-eksbuild.9"},
		"the default":  {installed: "v1.11.4-eksbuild.9", pin: "default", want: "v1.11.4-eksbuild.10"},
	} {
		t.Run(name, func(t *testing.T) {
			state, request := plantest.State(33), patchRequest()
			state.Addons = []plan.Observed[api.Addon]{plantest.Addon("coredns", test.installed)}
			request.Addons = map[string]api.AddonChoice{"coredns": {Version: test.pin}}
			p := planUpgrade(t, request, state)
			require.Empty(t, p.Blockers())
			var got []string
			for _, update := range plantest.Intents(t, p, plan.UpdateAddon) {
				got = append(got, update.To)
			}
			require.Equal(t, listOf(test.want), got)
		})
	}
}

func TestFleetOnTwoMinorsKeepsTheLatestAddonOfEach(t *testing.T) {
	cluster := func(v api.Version, more ...plan.AddonBuild) plan.State {
		state := plantest.State(v)
		state.Addons = []plan.Observed[api.Addon]{plantest.Addon("coredns", "v1.11.4-eksbuild.9")}
		state.AddonBuilds["coredns"] = slices.Concat(state.AddonBuilds["coredns"], more)
		return state
	}
	fixed := patchRequest()
	fixed.Progress.AddonVersions = api.AddonVersions{}
	for _, v := range []api.Version{32, 33} {
		require.False(t, upgrade.MergeAddonVersions(fixed.Progress.AddonVersions,
			planUpgrade(t, patchRequest(), cluster(v)).Upgrade.AddonVersions))
	}
	published := plan.AddonBuild{Version: "v1.11.5-eksbuild.1", RunsOn: []api.Version{32, 33}}
	for _, v := range []api.Version{32, 33} {
		require.Equal(t, planUpgrade(t, patchRequest(), cluster(v)).Hash,
			planUpgrade(t, fixed, cluster(v, published)).Hash)
	}
}

func TestOlderImageReleaseWinsInAFleet(t *testing.T) {
	const linux, rocket = "AL2023_x86_64_STANDARD/1.33", "BOTTLEROCKET_x86_64/1.33"
	fleet := api.ImageReleases{}
	require.False(t, upgrade.MergeImageReleases(fleet,
		api.ImageReleases{linux: "1.33.10-20260201", rocket: "1.9.0-ff"}))
	require.True(t, upgrade.MergeImageReleases(fleet, api.ImageReleases{linux: "1.33.9-20260101", rocket: "1.10.0-00"}))
	require.Equal(t, api.ImageReleases{linux: "1.33.9-20260101", rocket: "1.9.0-ff"}, fleet)
}

func TestHooksAroundNodesRunOnceInEachPatch(t *testing.T) {
	request := patchRequest()
	request.Hooks = []api.Hook{
		{Name: "backup", When: api.BeforeControlPlane}, {Name: "silence", When: api.BeforeNodes},
		{Name: "migrate", When: api.BeforeNodes, Versions: []api.Version{33}}, {Name: "smoke", When: api.AfterNodes},
	}
	done := plan.HookRecord{DoneAt: time.Unix(1_800_000_000, 0)}
	due := func(release, patch string, records map[string]plan.HookRecord) (names []string, id string) {
		state := withGroupOn(release, "")
		state.Hop.Records = plan.HopRecords{33: {Reached: true, Patch: patch, Hooks: records}}
		p := planUpgrade(t, request, state)
		for _, hook := range plantest.Intents(t, p, plan.RunHook) {
			names = append(names, hook.Name)
		}
		return names, p.Hops[0].Patch
	}
	names, id := due(oldRelease, "an earlier patch", map[string]plan.HookRecord{"silence": done, "smoke": done})
	require.Equal(t, []string{"silence", "smoke"}, names)
	for _, release := range []string{oldRelease, newRelease} {
		names, _ = due(release, id, map[string]plan.HookRecord{"silence": done, "smoke": {}})
		require.Equal(t, []string{"smoke"}, names, "a rerun finishes them")
	}
	names, _ = due(newRelease, id, map[string]plan.HookRecord{"silence": done, "smoke": done})
	require.Empty(t, names)
}

func TestWhatNextStandsFor(t *testing.T) {
	running := []api.Operation{{Resource: api.Resource{Kind: api.ResourceControlPlane}, Version: "1.33"}}
	for name, test := range map[string]struct {
		state       plan.State
		fixed, want api.Version
		note        string
	}{
		"one minor up":       {state: plan.State{Version: 32}, want: 33},
		"what a plan fixed":  {state: plan.State{Version: 33}, fixed: 33, want: 33},
		"a running update":   {state: plan.State{Version: 32, Running: running}, want: 33, note: "goes no further"},
		"an unfinished hop":  {state: plan.State{Version: 33, UpgradeUnfinished: true}, want: 33, note: "no further"},
		"EKS's newest minor": {state: plan.State{Version: 34}, want: 34, note: "there is no next one"},
	} {
		t.Run(name, func(t *testing.T) {
			test.state.Supported = plantest.State(0).Supported
			request := upgrade.Request{Relative: api.Next, Progress: upgrade.Progress{Target: test.fixed}}
			p := planUpgrade(t, request, test.state)
			require.Equal(t, test.want, p.Upgrade.To)
			if test.note != "" {
				require.Empty(t, p.Actions)
				require.Contains(t, p.Notes[0], test.note)
			}
		})
	}
}

func TestReleasesAreCheckedAgainstARelativeTarget(t *testing.T) {
	state := plantest.State(33)
	state.Hop.Installed = map[string]plan.InstalledRelease{"default/web": {Version: "1.0.0"}}
	request := patchRequest()
	request.Releases = []api.Release{{Namespace: "default", Versions: map[api.Version]string{32: "1.0.0"}}}
	request.Releases[0].Name = "web"
	require.Contains(t, planUpgrade(t, request, state).Notes[0], "no version is given for 1.33")

	request.Relative = api.Next
	_, err := upgrade.Plan(request, state)
	require.ErrorContains(t, err, "has no chart version for 1.34")
}
