package plan

import (
	"slices"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
)

// PersistentVolume is one PersistentVolume.
type PersistentVolume struct {
	Name string
	// Kind and ID name what holds its data.
	Kind AssetKind
	ID   string
	// Claim has no name if the volume is unbound.
	Claim spec.ObjectRef
	// ClaimDeletes is what goes with the claim. It is read only if the volume is to go.
	ClaimDeletes []guard.Deletion
	Retain       bool
	// Unused is set if no claim has had it.
	Unused bool
	// Ephemeral is set if it goes with a pod, or is already on its way out.
	Ephemeral bool
	// OnNodes says how its data is on the cluster's nodes, if it is.
	OnNodes string
}

// Ref names the volume's object.
func (v PersistentVolume) Ref() spec.ObjectRef {
	return spec.ObjectRef{APIVersion: "v1", Kind: "PersistentVolume", Name: v.Name}
}

// GoesUnder is true of a volume that its driver is to delete: one with policy Delete, which the options name.
func (v PersistentVolume) GoesUnder(options spec.TeardownOptions) bool {
	if v.Retain || v.Ephemeral || v.OnNodes != "" {
		return false
	}
	return options.Volumes == spec.DeleteVolumes ||
		waived(options, RefOf(v.Ref())) || waived(options, RefOf(v.Claim)) || waived(options, guard.InAWS(Volume, v.ID))
}

// EBSOf returns the IDs of those volumes that are in EBS.
func EBSOf(volumes []PersistentVolume) (ids []string) {
	for _, volume := range volumes {
		if volume.Kind == Volume {
			ids = append(ids, volume.ID)
		}
	}
	return ids
}

// VolumeDeletion names the PersistentVolumes that may go.
type VolumeDeletion struct {
	// Names are sorted.
	Names []string `json:"names,omitempty"`
	// Ephemeral adds those that come and go with pods.
	Ephemeral bool `json:"ephemeral,omitempty"`
}

// Has is true of a volume that was approved, and whose policy is still Delete.
func (d VolumeDeletion) Has(v PersistentVolume) bool {
	_, named := slices.BinarySearch(d.Names, v.Name)
	return !v.Retain && v.OnNodes == "" && (named || d.Ephemeral && v.Ephemeral)
}

// Protection says which volumes a teardown does not protect.
type Protection struct {
	Going VolumeDeletion `json:"going,omitzero"`
	// Waived are the IDs of Retain volumes that the sweep is to delete.
	Waived []string `json:"waived,omitempty"`
	// StripFinalizers is here so that the plan's hash covers it.
	StripFinalizers bool `json:"stripFinalizers,omitempty"`
}

const volumeData = "it is a volume"

func (t *teardownPlanner) goingVolumes() VolumeDeletion {
	going := VolumeDeletion{Ephemeral: t.options.Volumes == spec.DeleteVolumes}
	for _, volume := range t.remains.Volumes {
		if volume.GoesUnder(t.options) {
			going.Names = append(going.Names, volume.Name)
		}
	}
	slices.Sort(going.Names)
	return going
}

// chooseVolumes decides which disks may go: those of the PersistentVolumes that go, and any that a waiver names.
// The driver's tags prove nothing more, since a disk keeps them when it is moved to another cluster.
func (t *teardownPlanner) chooseVolumes() {
	for _, volume := range t.remains.Volumes {
		if !volume.GoesUnder(t.options) {
			continue
		}
		disk := guard.InAWS(volume.Kind, volume.ID)
		t.covered[RefOf(volume.Ref())], t.covered[RefOf(volume.Claim)], t.covered[disk] = true, true, true
		if volume.Kind == Volume {
			t.swept = append(t.swept, guard.Deletion{Ref: disk, Data: volumeData})
		}
	}
	for _, asset := range t.remains.Assets {
		disk := guard.InAWS(asset.Kind, asset.ID)
		if asset.Kind == Volume && t.waives(disk) && !t.covered[disk] && asset.whyItStays(t.remains.Name, true) == "" {
			t.swept = append(t.swept, guard.Deletion{Ref: disk, Data: volumeData})
		}
	}
}

func (t *teardownPlanner) planProtection() {
	intent := Protection{Going: t.goingVolumes(), StripFinalizers: t.options.StripFinalizers}
	byDriver := func(d guard.Deletion) bool { return t.covered[d.Ref] }
	intent.Waived = namesOfDeletions(slices.DeleteFunc(slices.Clone(t.swept), byDriver))
	var kept []Field
	for _, volume := range t.remains.Volumes {
		if intent.Going.Has(volume) || volume.OnNodes != "" || slices.Contains(intent.Waived, volume.ID) {
			continue
		}
		path := volume.Ref().String()
		if volume.Kind != OtherStorage {
			path += " " + volume.ID
		}
		if volume.Claim.Name != "" {
			path += " " + volume.Claim.Namespace + "/" + volume.Claim.Name
		}
		kept = append(kept, Field{Path: path, To: "kept"})
	}
	t.add(ProtectVolumes.New(Resource{}, intent, Change{Title: "Protect the volumes that stay"}.With(kept, maxListed)))
}

// planVolumes returns whether it deletes any claims.
func (t *teardownPlanner) planVolumes() bool {
	going := t.goingVolumes()
	if len(going.Names) == 0 && !going.Ephemeral {
		return false
	}
	var deletions []guard.Deletion
	for _, volume := range t.remains.Volumes {
		if !volume.GoesUnder(t.options) {
			continue
		}
		deletions = append(deletions, volume.ClaimDeletes...)
		own := guard.Deletion{Ref: RefOf(volume.Ref()), Data: volumeData}
		deletions = append(deletions, own)
		// An EFS volume is an access point, and its file system stays.
		if volume.Kind == Volume || volume.Kind == FSxFileSystem {
			disk := guard.Deletion{Ref: guard.InAWS(volume.Kind, volume.ID), Via: own.String(), Data: volumeData}
			deletions = append(deletions, disk)
		}
	}
	change := gone("Delete volumes, and the pods that mount them")
	t.add(DeleteVolumes.New(Resource{}, going, change).Deleting(NewDeletes(deletions, guard.MountingPods)))
	return true
}

// lostWithNodes lists the data that is on the cluster's nodes, which no reclaim policy can keep.
func (t *teardownPlanner) lostWithNodes() (lost []guard.Deletion) {
	const nodes = "the cluster's nodes"
	for _, volume := range t.remains.Volumes {
		if volume.OnNodes == "" || volume.Unused || volume.Ephemeral {
			continue
		}
		ref, why := RefOf(volume.Ref()), volume.OnNodes
		if volume.Claim.Name != "" {
			why += ", of claim " + volume.Claim.Namespace + "/" + volume.Claim.Name
		}
		t.covered[ref] = t.options.Volumes == spec.DeleteVolumes && !volume.Retain
		lost = append(lost, guard.Deletion{Ref: ref, Via: nodes, Data: why})
	}
	for _, workload := range t.remains.HostPaths {
		workload.Via = nodes
		lost = append(lost, workload)
	}
	return lost
}
