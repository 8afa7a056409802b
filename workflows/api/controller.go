package api

// Controller says which Kubernetes versions each version of a controller supports.
type Controller struct {
	Name string `json:"name" schema:"required"`
}
