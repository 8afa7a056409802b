package e2e_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

var (
	seriesCount    = flag.Int("series", 3, "random series of files to run")
	seriesFirst    = flag.Int("series-first", 29, "the first series' seed; the default three lose data by waiver")
	seriesClusters = flag.Int("series-clusters", 1, "clusters to share the series among")
)

const (
	filesPerSeries = 5
	// manualPrefix begins the name of an object that no file has.
	manualPrefix = "by-hand"
)

// counters counts the cases that the series covered.
type counters struct {
	mu     sync.Mutex
	counts map[string]int
}

func (c *counters) add(what string, n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts[what] += n
}

func TestRandomSeriesOfFilesLosesNothingUnnamed(t *testing.T) {
	t.Parallel()
	coverage := &counters{counts: map[string]int{}}
	t.Cleanup(func() {
		t.Logf("the series covered: %v", coverage.counts)
		if ran := coverage.counts["series"]; ran >= 3 && !t.Failed() {
			assert.Greater(t, coverage.counts["applies that succeeded"], ran*filesPerSeries/2)
			assert.Positive(t, coverage.counts["objects deleted"])
			assert.Positive(t, coverage.counts["applies blocked by data-loss"])
		}
	})
	for cluster := range min(*seriesClusters, *seriesCount) {
		t.Run(fmt.Sprint("cluster-", cluster+1), func(t *testing.T) {
			h := setupCluster(t, scenario.Cluster{Version: "1.34"})
			config := h.adminConfig()
			for i := cluster; i < *seriesCount; i += *seriesClusters {
				seed := uint64(*seriesFirst + i)
				t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
					s := &series{
						harness: h.forSubtest(t), random: rand.New(rand.NewPCG(seed, 0)),
						client: dynamic.NewForConfigOrDie(config),
						model:  newSeriesModel(fmt.Sprint("s", seed)), hadExtra: map[string]bool{}, coverage: coverage,
					}
					s.run()
				})
			}
		})
	}
}

// series runs one seed.
type series struct {
	*harness
	random   *rand.Rand
	client   dynamic.Interface
	model    seriesModel
	hadExtra map[string]bool
	coverage *counters
	// log is printed if the series fails.
	log []string
}

func (s *series) logf(format string, args ...any) {
	s.log = append(s.log, fmt.Sprintf(format, args...))
}
func (s *series) chance(percent int) bool { return s.random.IntN(100) < percent }
func (s *series) snapshot() liveObjects   { return s.model.snapshot(s.t, s.client) }

func (s *series) resource(o modelObject) dynamic.ResourceInterface {
	return s.client.Resource(s.model.resources()[o.kind]).Namespace(o.namespace)
}

func (s *series) run() {
	defer s.cleanUp()
	s.createManually(modelObject{kind: "Namespace", name: s.model.homeNamespace(), color: "red"})
	s.model.force = s.chance(50)
	for i := range s.model.objects {
		if o := &s.model.objects[i]; s.chance(70) {
			o.item, o.extra = itemNames[s.random.IntN(len(itemNames))], s.chance(50)
			if o.namespace == "" {
				o.item = itemNames[s.random.IntN(2)]
			}
		}
	}
	s.model.dropOrphans(s.snapshot())
	if s.chance(50) {
		s.writeWithOtherTools()
	}
	accepted := s.model.clone()
	for n := range filesPerSeries {
		for range min(n, 1) * (2 + s.random.IntN(3)) {
			s.change()
		}
		s.model.dropOrphans(s.snapshot())
		if s.applyAndWaive() {
			accepted = s.model.clone()
		} else if s.chance(50) {
			s.logf("the edit is reverted")
			s.model = accepted.clone()
		}
	}
	s.coverage.add("series", 1)
}

// writeWithOtherTools has kubectl and helm write the first items, for eksflow to adopt.
func (s *series) writeWithOtherTools() {
	for _, item := range itemNames[:1+s.random.IntN(len(itemNames))] {
		if len(s.model.objectsOf(item)) == 0 {
			continue
		}
		s.logf("another tool writes %s: %v", item, s.model.objectsOf(item))
		if isRelease(item) {
			chart, values := s.model.writeChart(s.harness, item)
			s.helm("install", item, chart, "-n", s.model.homeNamespace(), "-f", s.writeFile("values.yaml", values)).
				wantExit(0)
			s.coverage.add("releases first installed by helm", 1)
		} else {
			for _, object := range s.model.yamlOf(item) {
				s.kubectl("apply", "-f", s.writeFile("theirs.yaml", yamlStream(object)))
			}
			s.coverage.add("manifests first applied by kubectl", 1)
		}
	}
}

// change edits the file or the cluster.
func (s *series) change() {
	o := &s.model.objects[s.random.IntN(len(s.model.objects))]
	live := s.snapshot()
	color := []string{"red", "green", "blue"}[s.random.IntN(3)]
	switch roll := s.random.IntN(100); {
	case roll < 25:
		from := o.item
		o.item = itemNames[s.random.IntN(len(itemNames))]
		s.logf("%s moves from %q to %s", o, from, o.item)
		s.coverage.add("objects added or moved", 1)
	case roll < 42:
		dropped := o.String()
		s.drop(func(other modelObject) bool { return other.String() == dropped })
	case roll < 52:
		item := o.item
		s.drop(func(other modelObject) bool { return other.item == item })
	case roll < 62:
		container := s.model.objects[s.random.IntN(2)]
		s.drop(func(other modelObject) bool {
			return other == container || slices.ContainsFunc(s.model.containers(other), func(c modelObject) bool {
				return c.name == container.name
			})
		})
	case roll < 72:
		o.color, o.extra = color, s.chance(50)
		s.logf("%s becomes %s, extra %t", o, o.color, o.extra)
	case roll < 82 && live[o.String()] != nil:
		s.editManually(*o, color+"ish")
	case roll < 85 && live[o.String()] != nil && o.namespace != "" && o.kind != "PersistentVolumeClaim":
		s.logf("%s is deleted by hand", o)
		require.NoError(s.t, s.resource(*o).Delete(s.ctx, o.name, metav1.DeleteOptions{}))
		delete(s.hadExtra, o.String())
	case o.namespace != "" && !slices.ContainsFunc(s.model.containers(*o), func(c modelObject) bool {
		return live[c.String()] == nil
	}):
		s.createManually(modelObject{
			kind: o.kind, namespace: o.namespace, name: fmt.Sprint(manualPrefix, len(s.log)), color: color,
		})
	}
}

func (s *series) drop(goes func(modelObject) bool) {
	for i, o := range s.model.objects {
		if o.item != "" && goes(o) {
			s.logf("%s is dropped from %s", o, o.item)
			s.model.objects[i].item = ""
		}
	}
}

func (s *series) createManually(o modelObject) {
	s.logf("%s is made by hand", o)
	var object unstructured.Unstructured
	require.NoError(s.t, yaml.Unmarshal([]byte(s.model.yaml(o)), &object))
	must(s.resource(o).Create(s.ctx, &object, metav1.CreateOptions{FieldManager: "kubectl-create"}))(s.harness)
}

func (s *series) editManually(o modelObject, color string) {
	s.logf("%s is edited by hand to %s", o, color)
	kind := types.MergePatchType
	patch := `{"metadata":{"labels":{"color":%q}}}`
	switch o.kind {
	case "ConfigMap":
		patch = `{"data":{"color":%q}}`
	case "Gear":
		patch = `{"spec":{"color":%q}}`
	case "Deployment":
		kind = types.StrategicMergePatchType
		patch = `{"spec":{"template":{"spec":{"containers":[{"name":"main","env":[{"name":"color","value":%q}]}]}}}}`
	}
	must(s.resource(o).Patch(s.ctx, o.name, kind, fmt.Appendf(nil, patch, color),
		metav1.PatchOptions{FieldManager: "kubectl-edit"}))(s.harness)
	s.coverage.add("edits by hand", 1)
}

var (
	offeredWaiver = regexp.MustCompile(`--waive '(data-loss:[^']+)'`)
	blockingCheck = regexp.MustCompile(`\(([a-z-]+)\)\. Fix:`)
)

// applyAndWaive applies the file as a user would: after a blocker, again with some or all of the suggested waivers.
func (s *series) applyAndWaive() (succeeded bool) {
	prune := s.chance(80)
	var waivers []string
	for range 3 {
		a := s.applyOnce(prune, waivers)
		if a.code == 0 {
			return true
		}
		retry := !s.model.force && strings.Contains(a.output, "field-conflict")
		s.model.force = s.model.force || retry
		for _, offer := range offeredWaiver.FindAllStringSubmatch(a.output, -1) {
			if !slices.Contains(waivers, offer[1]) && s.chance(75) {
				waivers, retry = append(waivers, offer[1]), true
			}
		}
		if !retry {
			break
		}
	}
	return false
}

func (s *series) applyOnce(prune bool, waivers []string) applyResult {
	args := []string{"--timeout", "item=60s", "--lock-timeout", "1m", fmt.Sprint("--prune=", prune)}
	for _, waiver := range waivers {
		args = append(args, "--waive", waiver)
	}
	a := applyResult{file: s.model, before: s.snapshot(), waived: waivers, hadExtra: s.hadExtra}
	run := s.apply(s.model.clusterFile(s.harness), args...)
	eventually(s.t, "the apply to end", run.hasExited)
	a.output = run.output()
	a.code = run.cmd.ProcessState.ExitCode()
	a.after = s.snapshot()
	var items []string
	for _, item := range itemNames {
		items = append(items, fmt.Sprint(item, s.model.objectsOf(item)))
	}
	s.logf("apply %v of %v exits %d:\n%s", args[4:], items, a.code, a.output)

	vanished, data := a.verify(s.t)
	s.coverage.add("objects deleted", vanished)
	s.coverage.add("objects with data deleted by waiver", data)
	s.record(a)
	return a
}

// record counts what an apply did, and updates hadExtra.
func (s *series) record(a applyResult) {
	maps.DeleteFunc(s.hadExtra, func(name string, _ bool) bool { return a.after[name] == nil })
	if a.code != 0 {
		checks := map[string]bool{}
		for _, check := range blockingCheck.FindAllStringSubmatch(a.output, -1) {
			checks[check[1]] = true
		}
		for check := range checks {
			s.coverage.add("applies blocked by "+check, 1)
		}
		return
	}
	s.coverage.add("applies that succeeded", 1)
	for _, o := range s.model.objects {
		if o.item != "" && o.extra {
			s.hadExtra[o.String()] = true
		}
	}
}

// cleanUp leaves the cluster with no inventory, for the next series.
func (s *series) cleanUp() {
	if s.t.Failed() {
		s.t.Log(strings.Join(s.log, "\n"))
	}
	records := s.resource(modelObject{kind: "ConfigMap", namespace: "kube-system"})
	require.NoError(s.t,
		records.DeleteCollection(s.ctx, metav1.DeleteOptions{},
			metav1.ListOptions{LabelSelector: "eksflow.io/inventory"}))
	for _, object := range s.snapshot() {
		if o := modelObjectOf(object); o.namespace == "" {
			require.NoError(s.t, s.resource(o).Delete(s.ctx, o.name, metav1.DeleteOptions{}))
		}
	}
}
