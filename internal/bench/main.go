// Command bench measures the built binaries on a sandbox, beside OpenTofu, and
// prints a Markdown table. Run it from the repository's root, with make bench.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/eksflow/eksflow/internal/config/spec"
)

type settings struct {
	parts              []part
	scale              float64
	clusters           int
	items              int
	nodes, memoryNodes int
	pods               int
	baseline           string
	keep               bool
}

func main() {
	var s settings
	names := flag.String("part", "", "run only these parts, such as waves,managed,memory")
	flag.Float64Var(&s.scale, "scale", 1, "multiply every duration by this, for a trial")
	flag.IntVar(&s.clusters, "clusters", 200, "clusters in the scale and clusters parts, beside a tenth as many")
	flag.IntVar(&s.items, "items", spec.MaxItems, "manifests and releases in the items part")
	flag.IntVar(&s.nodes, "nodes", 96, "nodes in the waves and managed parts, beside an eighth as many")
	flag.IntVar(&s.memoryNodes, "memory-nodes", 500, "nodes in the memory part")
	flag.IntVar(&s.pods, "pods", 5000, "pods in the memory and health parts")
	flag.Func("baseline", "a `folder` with another build's eksflow and eksflow-worker, for the items part",
		func(folder string) (err error) {
			if s.baseline, err = filepath.Abs(folder); err == nil {
				_, err = os.Stat(filepath.Join(s.baseline, "eksflow-worker"))
			}
			return err
		})
	flag.BoolVar(&s.keep, "keep", false, "keep the journal and the logs even if all goes well")
	flag.Parse()
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if s.parts, err = pickParts(strings.FieldsFunc(*names, func(r rune) bool { return r == ',' })); err == nil {
		err = run(ctx, s)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func (s settings) validate() error {
	hasMemoryPart := slices.ContainsFunc(s.parts, func(p part) bool { return p.name == "memory" })
	switch {
	case !(s.scale > 0 && s.scale <= 2): // NaN fails this too.
		return fmt.Errorf("the scale is %v; give more than 0, up to 2", s.scale)
	case s.clusters < 20 || s.clusters > 500:
		return fmt.Errorf("there are %d clusters; give 20 to 500", s.clusters)
	case s.items < releaseEvery || s.items > spec.MaxItems:
		return fmt.Errorf("there are %d items; give %d to %d", s.items, releaseEvery, spec.MaxItems)
	case s.nodes < 24 || s.nodes > 300:
		return fmt.Errorf("there are %d nodes; give 24 to 300", s.nodes)
	case s.memoryNodes < 6 || s.memoryNodes > 1000:
		return fmt.Errorf("the memory part has %d nodes; give 6 to 1000", s.memoryNodes)
	case hasMemoryPart && s.pods > s.memoryNodes*podsPerNode/2:
		return fmt.Errorf("%d pods do not fit on the memory part's %d nodes; give at most %d a node", s.pods,
			s.memoryNodes, podsPerNode/2)
	case s.pods < podsPerNode || s.pods > maxPods:
		return fmt.Errorf("there are %d pods; give %d to %d", s.pods, podsPerNode, maxPods)
	}
	return nil
}

// run runs the selected parts, and prints their rows. A missed target is not a failure.
func run(ctx context.Context, s settings) (err error) {
	if err := s.validate(); err != nil {
		return err
	}
	machine, err := hardware()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "eksflow-bench-")
	if err != nil {
		return err
	}
	log.Println("The journal and the logs are in", dir)
	defer func() {
		if err == nil && !s.keep {
			err = os.RemoveAll(dir)
		}
	}()
	b, err := openBench(ctx, dir, s)
	if err != nil {
		return err
	}
	defer b.close()

	rows, err := b.measureParts(ctx, s.parts)
	fmt.Printf("%s\n%s. In the race, operations last %s, %s and %s (control plane, node group, add-on), "+
		"give or take %.0f%%.\n",
		table(rows), machine, b.scaled(controlPlaneTime), b.scaled(nodeGroupTime), b.scaled(addonTime), 100*jitter)
	return err
}
