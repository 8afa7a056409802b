package teardown

import (
	"slices"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// PersistentVolume is an observed PersistentVolume.
type PersistentVolume struct {
	Name string
	// Kind and ID name what holds its data.
	Kind api.AWSResourceKind
	ID   string
	// Claim has no name if the volume is unbound.
	Claim api.ObjectRef
	// ClaimDeletes is the claim's cascade. It is read only if the volume is to be deleted.
	ClaimDeletes []api.Deletion
	Retain       bool
	// Unused is set if it has never been bound.
	Unused bool
	// Ephemeral is set if it is deleted with its pod, or is already being deleted.
	Ephemeral bool
	// OnNodes says how its data is stored on the cluster's nodes. It is empty for other storage.
	OnNodes string
}

// Ref returns a reference to the PersistentVolume object.
func (v PersistentVolume) Ref() api.ObjectRef {
	return api.ObjectRef{APIVersion: "v1", Kind: "PersistentVolume", Name: v.Name}
}

// ShouldDelete reports whether the volume's driver should delete it: its policy is Delete, and the options consent.
func (v PersistentVolume) ShouldDelete(options api.TeardownOptions) bool {
	if v.Retain || v.Ephemeral || v.OnNodes != "" {
		return false
	}
	return options.Volumes == api.DeleteVolumes ||
		isDataLossWaived(options, plan.RefOf(v.Ref())) || isDataLossWaived(options, plan.RefOf(v.Claim)) ||
		isDataLossWaived(options, guard.AWSRef(api.AWSVolume, v.ID))
}

// EBSVolumeIDs returns the IDs of the volumes that are in EBS.
func EBSVolumeIDs(volumes []PersistentVolume) (ids []string) {
	for _, volume := range volumes {
		if volume.Kind == api.AWSVolume {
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

// Includes reports whether a volume was approved for deletion, and its policy is still Delete.
func (d VolumeDeletion) Includes(v PersistentVolume) bool {
	_, named := slices.BinarySearch(d.Names, v.Name)
	return !v.Retain && v.OnNodes == "" && (named || d.Ephemeral && v.Ephemeral)
}

// ProtectVolumesIntent lists the volumes that a teardown does not protect.
type ProtectVolumesIntent struct {
	ToDelete VolumeDeletion `json:"going,omitzero"`
	// Waived are the IDs of Retain volumes that the sweep is to delete.
	Waived []string `json:"waived,omitempty"`
	// StripFinalizers is here so that the plan's hash covers it.
	StripFinalizers bool `json:"stripFinalizers,omitempty"`
}

const volumeData = "it is a volume"

func (t *planner) volumesToDelete() VolumeDeletion {
	toDelete := VolumeDeletion{Ephemeral: t.options.Volumes == api.DeleteVolumes}
	for _, volume := range t.state.Volumes {
		if volume.ShouldDelete(t.options) {
			toDelete.Names = append(toDelete.Names, volume.Name)
		}
	}
	slices.Sort(toDelete.Names)
	return toDelete
}

// approveVolumes decides which disks may be deleted: those of the PersistentVolumes that are deleted, and any that a
// waiver names. The driver's tags are not enough, since a disk keeps them when it moves to another cluster.
func (t *planner) approveVolumes() {
	for _, volume := range t.state.Volumes {
		if !volume.ShouldDelete(t.options) {
			continue
		}
		disk := guard.AWSRef(volume.Kind, volume.ID)
		t.approved[plan.RefOf(volume.Ref())] = true
		t.approved[plan.RefOf(volume.Claim)] = true
		t.approved[disk] = true
		if volume.Kind == api.AWSVolume {
			t.approvedDisks = append(t.approvedDisks, api.Deletion{ResourceRef: disk, Data: volumeData})
		}
	}
	for _, resource := range t.state.AWSResources {
		disk := guard.AWSRef(resource.Kind, resource.ID)
		if resource.Kind == api.AWSVolume && t.isWaived(disk) && !t.approved[disk] &&
			resource.reasonToKeep(t.state.Name, true) == "" {
			t.approvedDisks = append(t.approvedDisks, api.Deletion{ResourceRef: disk, Data: volumeData})
		}
	}
}

func (t *planner) planVolumeProtection() {
	intent := ProtectVolumesIntent{ToDelete: t.volumesToDelete(), StripFinalizers: t.options.StripFinalizers}
	byDriver := func(d api.Deletion) bool { return t.approved[d.ResourceRef] }
	intent.Waived = namesOfDeletions(slices.DeleteFunc(slices.Clone(t.approvedDisks), byDriver))
	var kept []api.FieldChange
	for _, volume := range t.state.Volumes {
		if intent.ToDelete.Includes(volume) || volume.OnNodes != "" || slices.Contains(intent.Waived, volume.ID) {
			continue
		}
		path := volume.Ref().String()
		if volume.Kind != api.AWSOtherStorage {
			path += " " + volume.ID
		}
		if volume.Claim.Name != "" {
			path += " " + volume.Claim.Namespace + "/" + volume.Claim.Name
		}
		kept = append(kept, api.FieldChange{Path: path, To: "kept"})
	}
	t.Add(ProtectVolumes.New(api.Resource{}, intent,
		plan.WithFields(api.Change{Title: "Protect the volumes that stay"}, kept, maxFields)))
}

// planVolumes plans the deletion of volumes, and reports whether it deletes any claims.
func (t *planner) planVolumes() bool {
	toDelete := t.volumesToDelete()
	if len(toDelete.Names) == 0 && !toDelete.Ephemeral {
		return false
	}
	var deletions []api.Deletion
	for _, volume := range t.state.Volumes {
		if !volume.ShouldDelete(t.options) {
			continue
		}
		deletions = append(deletions, volume.ClaimDeletes...)
		own := api.Deletion{ResourceRef: plan.RefOf(volume.Ref()), Data: volumeData}
		deletions = append(deletions, own)
		// An EFS volume is an access point, and its file system stays.
		if volume.Kind == api.AWSVolume || volume.Kind == api.AWSFSxFileSystem {
			disk := api.Deletion{ResourceRef: guard.AWSRef(volume.Kind, volume.ID), Via: own.String(), Data: volumeData}
			deletions = append(deletions, disk)
		}
	}
	change := oneWayChange("Delete volumes, and the pods that mount them")
	t.Add(plan.WithDeletes(DeleteVolumes.New(api.Resource{}, toDelete, change),
		plan.NewDeletes(deletions, guard.MountingPods)))
	return true
}

// lostWithNodes lists the data that is on the cluster's nodes, which no reclaim policy can keep.
func (t *planner) lostWithNodes() (lost []api.Deletion) {
	const nodes = "the cluster's nodes"
	for _, volume := range t.state.Volumes {
		if volume.OnNodes == "" || volume.Unused || volume.Ephemeral {
			continue
		}
		ref := plan.RefOf(volume.Ref())
		why := volume.OnNodes
		if volume.Claim.Name != "" {
			why += ", of claim " + volume.Claim.Namespace + "/" + volume.Claim.Name
		}
		t.approved[ref] = t.options.Volumes == api.DeleteVolumes && !volume.Retain
		lost = append(lost, api.Deletion{ResourceRef: ref, Via: nodes, Data: why})
	}
	for _, workload := range t.state.HostPaths {
		workload.Via = nodes
		lost = append(lost, workload)
	}
	return lost
}
