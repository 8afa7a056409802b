package targets

import (
	"bytes"
	"net/http"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

// rewriteVPCID replaces moto's default VPC in a reply with the shared VPC, which moto does not know.
func (r *Registry) rewriteVPCID(call *awsapi.Call, forward func() (awsapi.Reply, error)) (awsapi.Reply, error) {
	reply, err := forward()
	if err != nil || reply.Status != http.StatusOK || !bytes.Contains(reply.Body, []byte(">vpc-")) {
		return reply, err
	}
	id, err := r.DefaultVPC(call.HTTP.Context(), call.Scope())
	if err != nil {
		return reply, err
	}
	reply.Body = bytes.ReplaceAll(reply.Body, []byte(">"+id+"<"), []byte(">"+r.VPC+"<"))
	reply.Header.Del("Content-Length")
	return reply, nil
}
