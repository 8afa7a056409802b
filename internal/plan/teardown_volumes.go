package plan

import (
	"slices"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
)

// PersistentVolume is an observed PersistentVolume.
type PersistentVolume struct {
	Name string
	// Kind and ID name what holds its data.
	Kind AssetKind
	ID   string
	// Claim has no name if the volume is unbound.
	Claim spec.ObjectRef
	// ClaimDeletes is the claim's cascade. It is read only if the volume is to be deleted.
	ClaimDeletes []guard.Deletion
	Retain       bool
	// Unused is set if it has never been bound.
	Unused bool
	// Ephemeral is set if it is deleted with its pod, or is already being deleted.
	Ephemeral bool
	// OnNodes says how its data is stored on the cluster's nodes. It is empty for other storage.
	OnNodes string
}

// Ref returns a reference to the PersistentVolume object.
func (v PersistentVolume) Ref() spec.ObjectRef {
	return spec.ObjectRef{APIVersion: "v1", Kind: "PersistentVolume", Name: v.Name}
}

// GoesUnder reports whether the volume's driver should delete it: its policy is Delete, and the options consent.
func (v PersistentVolume) GoesUnder(options spec.TeardownOptions) bool {
	if v.Retain || v.Ephemeral || v.OnNodes != "" {
		return false
	}
	return options.Volumes == spec.DeleteVolumes ||
		isDataLossWaived(options, RefOf(v.Ref())) || isDataLossWaived(options, RefOf(v.Claim)) || isDataLossWaived(options, guard.InAWS(Volume, v.ID))
}

// EBSOf returns the IDs of the volumes that are in EBS.
func EBSOf(volumes []PersistentVolume) (ids []string) {
	for _, volume := range volumes {
		if volume.Kind == Volume {
			ids = append(ids, volume.ID)
		}
	}
	return ids
}

// VolumeDeletion names the PersistentVolumes that may be deleted.
type VolumeDeletion struct {
	// Names are sorted.
	Names []string `json:"names,omitempty"`
	// Ephemeral also allows those that are created and deleted with pods.
	Ephemeral bool `json:"ephemeral,omitempty"`
}

// Has reports whether a volume was approved for deletion, and its policy is still Delete.
func (d VolumeDeletion) Has(v PersistentVolume) bool {
	_, named := slices.BinarySearch(d.Names, v.Name)
	return !v.Retain && v.OnNodes == "" && (named || d.Ephemeral && v.Ephemeral)
}

// Protection lists the volumes that a teardown does not protect.
type Protection struct {
	Going VolumeDeletion `json:"going,omitzero"`
	// Waived are the IDs of Retain volumes that the sweep is to delete.
	Waived []string `json:"waived,omitempty"`
	// StripFinalizers is here so that the plan's hash covers it.
	StripFinalizers bool `json:"stripFinalizers,omitempty"`
}

const volumeData = "it is a volume"

func (t *teardownPlanner) volumesToDelete() VolumeDeletion {
	toDelete := VolumeDeletion{Ephemeral: t.options.Volumes == spec.DeleteVolumes}
	for _, volume := range t.state.Volumes {
		if volume.GoesUnder(t.options) {
			toDelete.Names = append(toDelete.Names, volume.Name)
		}
	}
	slices.Sort(toDelete.Names)
	return toDelete
}

// approveVolumes decides which disks may be deleted: those of the PersistentVolumes that are deleted, and any that a
// waiver names. The driver's tags are not enough, since a disk keeps them when it moves to another cluster.
func (t *teardownPlanner) approveVolumes() {
	for _, volume := range t.state.Volumes {
		if !volume.GoesUnder(t.options) {
			continue
		}
		disk := guard.InAWS(volume.Kind, volume.ID)
		t.approved[RefOf(volume.Ref())] = true
		t.approved[RefOf(volume.Claim)] = true
		t.approved[disk] = true
		if volume.Kind == Volume {
			t.approvedDisks = append(t.approvedDisks, guard.Deletion{Ref: disk, Data: volumeData})
		}
	}
	for _, resource := range t.state.Assets {
		disk := guard.InAWS(resource.Kind, resource.ID)
		if resource.Kind == Volume && t.isWaived(disk) && !t.approved[disk] && resource.reasonToKeep(t.state.Name, true) == "" {
			t.approvedDisks = append(t.approvedDisks, guard.Deletion{Ref: disk, Data: volumeData})
		}
	}
}

func (t *teardownPlanner) planVolumeProtection() {
	intent := Protection{Going: t.volumesToDelete(), StripFinalizers: t.options.StripFinalizers}
	byDriver := func(d guard.Deletion) bool { return t.approved[d.Ref] }
	intent.Waived = namesOfDeletions(slices.DeleteFunc(slices.Clone(t.approvedDisks), byDriver))
	var kept []Field
	for _, volume := range t.state.Volumes {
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
	t.Add(ProtectVolumes.New(Resource{}, intent, Change{Title: "Protect the volumes that stay"}.With(kept, maxTeardownFields)))
}

// planVolumes plans the deletion of volumes, and reports whether it deletes any claims.
func (t *teardownPlanner) planVolumes() bool {
	toDelete := t.volumesToDelete()
	if len(toDelete.Names) == 0 && !toDelete.Ephemeral {
		return false
	}
	var deletions []guard.Deletion
	for _, volume := range t.state.Volumes {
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
	change := oneWayChange("Delete volumes, and the pods that mount them")
	t.Add(DeleteVolumes.New(Resource{}, toDelete, change).Deleting(NewDeletes(deletions, guard.MountingPods)))
	return true
}

// lostWithNodes lists the data that is on the cluster's nodes, which no reclaim policy can keep.
func (t *teardownPlanner) lostWithNodes() (lost []guard.Deletion) {
	const nodes = "the cluster's nodes"
	for _, volume := range t.state.Volumes {
		if volume.OnNodes == "" || volume.Unused || volume.Ephemeral {
			continue
		}
		ref := RefOf(volume.Ref())
		why := volume.OnNodes
		if volume.Claim.Name != "" {
			why += ", of claim " + volume.Claim.Namespace + "/" + volume.Claim.Name
		}
		t.approved[ref] = t.options.Volumes == spec.DeleteVolumes && !volume.Retain
		lost = append(lost, guard.Deletion{Ref: ref, Via: nodes, Data: why})
	}
	for _, workload := range t.state.HostPaths {
		workload.Via = nodes
		lost = append(lost, workload)
	}
	return lost
}
