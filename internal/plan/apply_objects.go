package plan

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/text"
)

// The checks on which item has an object. No waiver lifts them.
const (
	CheckStillInFile = "still-in-file"
	CheckObjectOwner = "object-owner"
)

// maxObjectFindings of one check. More are nearly always the same mistake again.
const maxObjectFindings = 10

// fileObjects has, by guard key, the names of the items that have an object, and of those that need it to exist.
type fileObjects struct {
	owners, users map[string][]string
}

func objectsOf(items []ItemPlan) *fileObjects {
	file := &fileObjects{owners: map[string][]string{}, users: map[string][]string{}}
	for _, item := range items {
		for _, key := range distinct(slices.Clone(item.Objects)) {
			file.owners[key] = append(file.owners[key], item.Name)
		}
		for _, key := range item.Needs {
			file.users[key] = append(file.users[key], item.Name)
		}
	}
	return file
}

func (f *fileObjects) has(ref guard.Ref) bool { return len(f.owners[ref.Key()]) > 0 }

// spare takes what the file still has out of some deletions, with all that would have gone with it.
func (f *fileObjects) spare(all []guard.Deletion) (deletions []guard.Deletion, keep []guard.Ref) {
	spared := false
	for _, d := range all {
		if d.Via == "" {
			if spared = f.has(d.Ref); spared {
				keep = append(keep, d.Ref)
			}
		}
		// A cascade follows its delete. What an update takes along follows none.
		if !spared || d.Via != "" && d.Via != keep[len(keep)-1].String() {
			deletions = append(deletions, d)
		}
	}
	return deletions, keep
}

// blockSharedObjects finds objects that two items have. Each would undo the other's work at every apply.
func (a *applying) blockSharedObjects(items []ItemPlan, file *fileObjects) {
	names := map[string]string{}
	for _, item := range items {
		for key, name := range item.Names {
			names[key] = name
		}
	}
	reported := map[string]bool{}
	for _, item := range items {
		for _, key := range item.Objects {
			if owners := file.owners[key]; len(owners) > 1 && !reported[key] && len(reported) < maxObjectFindings {
				reported[key] = true
				a.find(Blocker, CheckObjectOwner, cmp.Or(names[key], "an object of "+item.Name),
					"keep it in one of them; a patch can change another item's object", "more than one item has it: %s", text.Some(owners, 5))
			}
		}
	}
}

// protect blocks deletions that take along what the file still has, or take away what one of its items needs.
// A deletion that replaces its object takes nothing away.
func (a *applying) protect(file *fileObjects, title string, deletions []guard.Deletion, replaces bool) {
	var roots []string
	lost := map[string][]string{}
	for _, d := range deletions {
		root, owners, users := cmp.Or(d.Via, d.String()), file.owners[d.Key()], file.users[d.Key()]
		var reason string
		switch {
		case d.Via != "" && len(owners) > 0:
			reason = d.String() + " of " + owners[0] + " would go with it"
		case d.Via != "" && len(users) > 0:
			reason = d.String() + ", which " + users[0] + " needs, would go with it"
		case !replaces && len(users) > 0:
			reason = "it is needed by " + text.Some(users, 5)
		default:
			continue
		}
		if lost[root] == nil {
			roots = append(roots, root)
		}
		lost[root] = append(lost[root], reason)
	}
	for _, root := range roots[:min(len(roots), maxObjectFindings)] {
		a.find(Blocker, CheckStillInFile, root, "leave it in the file as it was, or first take out of the file what depends on it",
			"the step %q would delete what the file still has: %s", title, text.Some(lost[root], 6))
	}
}

func namespaceRef(name string) guard.Ref { return guard.Ref{Kind: "Namespace", Name: name} }

// NamespaceKey is a Namespace's key in ItemPlan.Needs.
func NamespaceKey(name string) string { return namespaceRef(name).Key() }

// goneBefore is what earlier actions delete.
type goneBefore map[guard.Ref]bool

func (g goneBefore) add(deletions []guard.Deletion) {
	for _, d := range deletions {
		g[d.Ref] = true
	}
}

// revisionsOf stands for all the Secrets in which Helm stores a release.
func revisionsOf(namespace, name string) guard.Ref {
	return guard.Ref{Kind: "Secret", Namespace: namespace, Name: "sh.helm.release.v1." + name}
}

var revisionNumber = regexp.MustCompile(`^(sh\.helm\.release\.v1\..+)\.v\d+$`)

func (g goneBefore) has(ref guard.Ref) bool {
	revisions := ref
	revisions.Name = revisionNumber.ReplaceAllString(ref.Name, "$1")
	return g[ref] || g[revisions]
}

// discount takes out of each Namespace's contents what is gone by its turn, by an earlier action or an earlier
// delete of the same one. A Namespace that is empty by then holds no data.
func (g goneBefore) discount(all []guard.Deletion) (deletions []guard.Deletion) {
	earlier := goneBefore{}
	for len(all) > 0 {
		root, end := all[0], 1
		for end < len(all) && all[end].Via == root.String() {
			end++
		}
		cascade := slices.Clone(all[1:end])
		if root.Ref == namespaceRef(root.Name) && root.HasContents() {
			cascade = slices.DeleteFunc(cascade, func(d guard.Deletion) bool { return g.has(d.Ref) || earlier[d.Ref] })
			var contents []guard.Ref
			for _, d := range cascade {
				if d.Namespace == root.Name {
					contents = append(contents, d.Ref)
				}
			}
			root.Data = guard.StillHolds(contents)
		}
		earlier.add(all[:end])
		deletions = append(append(deletions, root), cascade...)
		all = all[end:]
	}
	return deletions
}
