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
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

var (
	seriesCount    = flag.Int("series", 3, "random series of files to play")
	seriesFirst    = flag.Int("series-first", 29, "the first series' seed; the default three lose data by waiver")
	seriesClusters = flag.Int("series-clusters", 1, "clusters to share the series among")
)

const (
	filesInASeries = 5
	// byHand begins the name of an object that no file ever has.
	byHand = "by-hand"
)

// tally counts what the series met, which shows that they tried something.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (c *tally) add(what string, n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts[what] += n
}

func TestRandomSeriesOfFilesLosesNothingUnnamed(t *testing.T) {
	t.Parallel()
	met := &tally{counts: map[string]int{}}
	t.Cleanup(func() {
		t.Logf("the series met: %v", met.counts)
		if played := met.counts["series"]; played >= 3 && !t.Failed() {
			assert.Greater(t, met.counts["applies that succeeded"], played*filesInASeries/2)
			assert.Positive(t, met.counts["objects deleted"])
			assert.Positive(t, met.counts["applies blocked by data-loss"])
		}
	})
	for cluster := range min(*seriesClusters, *seriesCount) {
		t.Run(fmt.Sprint("cluster-", cluster+1), func(t *testing.T) {
			w := withCluster(t, scenario.Cluster{Version: "1.34"})
			config := must(clientcmd.BuildConfigFromFlags("", w.backDoor()))(w)
			config.QPS = -1
			for i := cluster; i < *seriesCount; i += *seriesClusters {
				seed := uint64(*seriesFirst + i)
				t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
					s := &series{
						world: w.in(t), random: rand.New(rand.NewPCG(seed, 0)),
						client: dynamic.NewForConfigOrDie(config),
						model:  newModel(fmt.Sprint("s", seed)), hadExtra: map[string]bool{}, met: met,
					}
					s.play()
				})
			}
		})
	}
}

// series plays one seed.
type series struct {
	*world
	random   *rand.Rand
	client   dynamic.Interface
	model    model
	hadExtra map[string]bool
	met      *tally
	// story is printed if the series fails.
	story []string
}

func (s *series) tell(format string, args ...any) {
	s.story = append(s.story, fmt.Sprintf(format, args...))
}
func (s *series) chance(percent int) bool { return s.random.IntN(100) < percent }
func (s *series) look() snapshot          { return s.model.look(s.t, s.client) }

func (s *series) resource(o thing) dynamic.ResourceInterface {
	return s.client.Resource(s.model.resources()[o.kind]).Namespace(o.namespace)
}

func (s *series) play() {
	defer s.cleanUp()
	s.createByHand(thing{kind: "Namespace", name: s.model.home(), color: "red"})
	s.model.force = s.chance(50)
	for i := range s.model.things {
		if o := &s.model.things[i]; s.chance(70) {
			o.item, o.extra = itemNames[s.random.IntN(len(itemNames))], s.chance(50)
			if o.namespace == "" {
				o.item = itemNames[s.random.IntN(2)]
			}
		}
	}
	s.model.dropHomeless(s.look())
	if s.chance(50) {
		s.writeWithOtherTools()
	}
	accepted := s.model.clone()
	for n := range filesInASeries {
		for range min(n, 1) * (2 + s.random.IntN(3)) {
			s.change()
		}
		s.model.dropHomeless(s.look())
		if s.applyAndWaive() {
			accepted = s.model.clone()
		} else if s.chance(50) {
			s.tell("the edit is reverted")
			s.model = accepted.clone()
		}
	}
	s.met.add("series", 1)
}

// writeWithOtherTools has kubectl and helm write the first items, for eksflow to adopt.
func (s *series) writeWithOtherTools() {
	for _, item := range itemNames[:1+s.random.IntN(len(itemNames))] {
		if len(s.model.of(item)) == 0 {
			continue
		}
		s.tell("another tool writes %s: %v", item, s.model.of(item))
		if isRelease(item) {
			chart, values := s.model.chart(s.world, item)
			s.helm("install", item, chart, "-n", s.model.home(), "-f", s.file("values.yaml", values)).exits(0)
			s.met.add("releases first installed by helm", 1)
		} else {
			for _, object := range s.model.yamlOf(item) {
				s.kubectl("apply", "-f", s.file("theirs.yaml", documents(object)))
			}
			s.met.add("manifests first applied by kubectl", 1)
		}
	}
}

// change edits the file or the cluster.
func (s *series) change() {
	o, live := &s.model.things[s.random.IntN(len(s.model.things))], s.look()
	color := []string{"red", "green", "blue"}[s.random.IntN(3)]
	switch roll := s.random.IntN(100); {
	case roll < 25:
		from := o.item
		o.item = itemNames[s.random.IntN(len(itemNames))]
		s.tell("%s moves from %q to %s", o, from, o.item)
		s.met.add("objects added or moved", 1)
	case roll < 42:
		dropped := o.String()
		s.drop(func(other thing) bool { return other.String() == dropped })
	case roll < 52:
		item := o.item
		s.drop(func(other thing) bool { return other.item == item })
	case roll < 62:
		container := s.model.things[s.random.IntN(2)]
		s.drop(func(other thing) bool {
			return other == container || slices.ContainsFunc(s.model.containers(other), func(c thing) bool {
				return c.name == container.name
			})
		})
	case roll < 72:
		o.color, o.extra = color, s.chance(50)
		s.tell("%s becomes %s, extra %t", o, o.color, o.extra)
	case roll < 82 && live[o.String()] != nil:
		s.editByHand(*o, color+"ish")
	case roll < 85 && live[o.String()] != nil && o.namespace != "" && o.kind != "PersistentVolumeClaim":
		s.tell("%s is deleted by hand", o)
		require.NoError(s.t, s.resource(*o).Delete(s.ctx, o.name, metav1.DeleteOptions{}))
		delete(s.hadExtra, o.String())
	case o.namespace != "" && !slices.ContainsFunc(s.model.containers(*o), func(c thing) bool {
		return live[c.String()] == nil
	}):
		s.createByHand(thing{
			kind: o.kind, namespace: o.namespace, name: fmt.Sprint(byHand, len(s.story)), color: color,
		})
	}
}

func (s *series) drop(goes func(thing) bool) {
	for i, o := range s.model.things {
		if o.item != "" && goes(o) {
			s.tell("%s is dropped from %s", o, o.item)
			s.model.things[i].item = ""
		}
	}
}

func (s *series) createByHand(o thing) {
	s.tell("%s is made by hand", o)
	var object unstructured.Unstructured
	require.NoError(s.t, yaml.Unmarshal([]byte(s.model.yaml(o)), &object))
	must(s.resource(o).Create(s.ctx, &object, metav1.CreateOptions{FieldManager: "kubectl-create"}))(s.world)
}

func (s *series) editByHand(o thing, color string) {
	s.tell("%s is edited by hand to %s", o, color)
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
		metav1.PatchOptions{FieldManager: "kubectl-edit"}))(s.world)
	s.met.add("edits by hand", 1)
}

var (
	offeredWaiver = regexp.MustCompile(`--waive '(data-loss:[^']+)'`)
	blockingCheck = regexp.MustCompile(`\(([a-z-]+)\)\. Fix:`)
)

// applyAndWaive applies the file as a person would: after a blocker, with some or all of what the message offers.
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

func (s *series) applyOnce(prune bool, waivers []string) applied {
	args := []string{"--timeout", "item=60s", "--lock-timeout", "1m", fmt.Sprint("--prune=", prune)}
	for _, waiver := range waivers {
		args = append(args, "--waive", waiver)
	}
	a := applied{file: s.model, before: s.look(), waived: waivers, hadExtra: s.hadExtra}
	run := s.apply(s.model.file(s.world), args...)
	eventually(s.t, "the apply to end", run.exited)
	a.output = run.output()
	a.code = run.cmd.ProcessState.ExitCode()
	a.after = s.look()
	var items []string
	for _, item := range itemNames {
		items = append(items, fmt.Sprint(item, s.model.of(item)))
	}
	s.tell("apply %v of %v exits %d:\n%s", args[4:], items, a.code, a.output)

	vanished, data := a.judge(s.t)
	s.met.add("objects deleted", vanished)
	s.met.add("objects with data deleted by waiver", data)
	s.note(a)
	return a
}

// note remembers and counts what an apply did.
func (s *series) note(a applied) {
	maps.DeleteFunc(s.hadExtra, func(name string, _ bool) bool { return a.after[name] == nil })
	if a.code != 0 {
		checks := map[string]bool{}
		for _, check := range blockingCheck.FindAllStringSubmatch(a.output, -1) {
			checks[check[1]] = true
		}
		for check := range checks {
			s.met.add("applies blocked by "+check, 1)
		}
		return
	}
	s.met.add("applies that succeeded", 1)
	for _, o := range s.model.things {
		if o.item != "" && o.extra {
			s.hadExtra[o.String()] = true
		}
	}
}

// cleanUp leaves the cluster with no inventory, for the next series.
func (s *series) cleanUp() {
	if s.t.Failed() {
		s.t.Log(strings.Join(s.story, "\n"))
	}
	records := s.resource(thing{kind: "ConfigMap", namespace: "kube-system"})
	require.NoError(s.t,
		records.DeleteCollection(s.ctx, metav1.DeleteOptions{},
			metav1.ListOptions{LabelSelector: "eksflow.io/inventory"}))
	for _, object := range s.look() {
		if o := thingOf(object); o.namespace == "" {
			require.NoError(s.t, s.resource(o).Delete(s.ctx, o.name, metav1.DeleteOptions{}))
		}
	}
}
