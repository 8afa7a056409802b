package e2e_test

import (
	"fmt"
	"slices"
	"strings"
)

// A series is a cluster file that changes at random. This file has its model, and series_oracle_test.go checks each
// apply.

// itemNames are in the order in which they depend on each other.
var itemNames = []string{"m0", "r0", "m1", "r1"}

func isRelease(item string) bool { return strings.HasPrefix(item, "r") }

// modelObject is an object that the file may have.
type modelObject struct {
	kind, namespace, name string
	// item is the item that has the object. It is empty while the file does not.
	item string
	// color is a field that is always there, and extra one that comes and goes.
	color string
	extra bool
}

// String returns the object's name in a plan.
func (o modelObject) String() string {
	return o.kind + " " + strings.TrimPrefix(o.namespace+"/"+o.name, "/")
}

// seriesModel is what one series' file says. All its names begin with the prefix, so that series can share a cluster.
type seriesModel struct {
	prefix  string
	objects []modelObject
	force   bool
}

func newSeriesModel(prefix string) seriesModel {
	m := seriesModel{prefix: prefix}
	home, team := m.homeNamespace(), prefix+"-team"
	m.objects = []modelObject{
		{kind: "Namespace", name: team},
		{kind: "CustomResourceDefinition", name: "gears." + m.group()},
		{kind: "ConfigMap", namespace: home, name: "settings"},
		{kind: "ConfigMap", namespace: team, name: "settings"},
		{kind: "Deployment", namespace: home, name: "web"},
		{kind: "PersistentVolumeClaim", namespace: home, name: "data"},
		{kind: "PersistentVolumeClaim", namespace: team, name: "data"},
		{kind: "Gear", namespace: home, name: "big"},
		{kind: "Gear", namespace: team, name: "small"},
	}
	for i := range m.objects {
		m.objects[i].color = "red"
	}
	return m
}

func (m seriesModel) homeNamespace() string { return m.prefix + "-home" }
func (m seriesModel) group() string         { return m.prefix + ".example.com" }

func (m seriesModel) clone() seriesModel {
	m.objects = slices.Clone(m.objects)
	return m
}

// containers returns the Namespace and the CRD that an object needs, of those that the file may have.
func (m seriesModel) containers(o modelObject) (needed []modelObject) {
	if namespace := m.objects[0]; o.namespace == namespace.name {
		needed = append(needed, namespace)
	}
	if o.kind == "Gear" {
		needed = append(needed, m.objects[1])
	}
	return needed
}

// dropOrphans removes objects whose Namespace or CRD would not exist, since no user would write that file.
func (m seriesModel) dropOrphans(live liveObjects) {
	for i, o := range m.objects {
		for _, container := range m.containers(o) {
			earlier := container.item != "" && slices.Index(itemNames, container.item) < slices.Index(itemNames, o.item)
			sameManifest := container.item == o.item && !isRelease(o.item)
			if live[container.String()] == nil && !earlier && !sameManifest {
				m.objects[i].item = ""
			}
		}
	}
}

func (m seriesModel) objectsOf(item string) []modelObject {
	return slices.DeleteFunc(slices.Clone(m.objects), func(o modelObject) bool { return o.item != item })
}

// yaml returns an object's manifest, with its fields where fieldsOf reads them.
func (m seriesModel) yaml(o modelObject) string {
	fields := "{color: " + o.color + "}"
	env := "{name: color, value: " + o.color + "}"
	if o.extra {
		fields = "{color: " + o.color + ", extra: some}"
		env += ", {name: extra, value: some}"
	}
	metadata := "metadata: {name: " + o.name
	if o.namespace != "" {
		metadata += ", namespace: " + o.namespace
	}
	labelled := metadata + ", labels: " + fields + "}"
	return "{kind: " + o.kind + ", " + map[string]string{
		"Namespace": "apiVersion: v1, " + labelled,
		"ConfigMap": "apiVersion: v1, " + metadata + "}, data: " + fields,
		"Gear":      "apiVersion: " + m.group() + "/v1, " + metadata + "}, spec: " + fields,
		"PersistentVolumeClaim": "apiVersion: v1, " + labelled +
			", spec: {storageClassName: '', accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}",
		"Deployment": "apiVersion: apps/v1, " + metadata +
			"}, spec: {replicas: 0, selector: {matchLabels: {app: web}}," +
			" template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: web, env: [" +
			env + "]}]}}}",
		"CustomResourceDefinition": "apiVersion: apiextensions.k8s.io/v1, " + labelled +
			", spec: {group: " + m.group() +
			", scope: Namespaced, names: {plural: gears, kind: Gear}, versions: [{name: v1, served: true, " +
			"storage: true," +
			" schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}",
	}[o.kind] + "}"
}

func (m seriesModel) yamlOf(item string) (objects []string) {
	for _, o := range m.objectsOf(item) {
		objects = append(objects, m.yaml(o))
	}
	return objects
}

// writeChart returns a release's chart and values. One release changes by its values, and the other by its templates.
func (m seriesModel) writeChart(h *harness, item string) (path, values string) {
	if item == "r0" {
		template := "{{ range .Values.objects }}\n---\n{{ toYaml . }}\n{{ end }}"
		return h.writeChart(item, "templates/all.yaml", template), "{objects: [" +
			strings.Join(m.yamlOf(item), ", ") + "]}"
	}
	return h.writeChart(item, "templates/all.yaml", yamlStream(m.yamlOf(item)...)), "{}"
}

// clusterFile returns a cluster file with the items that have objects. Claims never bind here, so no item waits.
func (m seriesModel) clusterFile(h *harness) string {
	var manifests, releases, earlier []string
	for _, item := range itemNames {
		if len(m.objectsOf(item)) == 0 {
			continue
		}
		common := fmt.Sprintf("{name: %s, wait: false, dependsOn: [%s], ", item, strings.Join(earlier, ", "))
		if isRelease(item) {
			chart, values := m.writeChart(h, item)
			releases = append(releases,
				fmt.Sprintf("%snamespace: %s, chart: %s, values: %s}", common, m.homeNamespace(), chart, values))
		} else {
			manifests = append(manifests,
				fmt.Sprintf("%sforceConflicts: %t, objects: [%s]}", common, m.force,
					strings.Join(m.yamlOf(item), ", ")))
		}
		earlier = append(earlier, item)
	}
	return fmt.Sprintf("manifests: [%s]\nreleases: [%s]\n", strings.Join(manifests, ",\n  "),
		strings.Join(releases, ",\n  "))
}
