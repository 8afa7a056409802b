package targets

import (
	"bytes"
	"net/http"
	"net/url"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

// rewriteVPCID replaces moto's default VPC in a reply with the clusters' VPC, which moto does not know.
func (r *Registry) rewriteVPCID(call *awsapi.Call, forward func() (awsapi.Reply, error)) (awsapi.Reply, error) {
	reply, err := forward()
	if err != nil || reply.Status != http.StatusOK || !bytes.Contains(reply.Body, []byte(">vpc-")) {
		return reply, err
	}
	id, known := r.defaultVPCs.Load(call.Scope())
	if !known {
		var out struct {
			ID string `xml:"vpcSet>item>vpcId"`
		}
		form := url.Values{"Action": {"DescribeVpcs"}, "Filter.1.Name": {"is-default"}, "Filter.1.Value.1": {"true"}}
		if err := r.Moto.EC2(call.HTTP.Context(), call.Scope(), form, &out); err != nil || out.ID == "" {
			return reply, err
		}
		id = out.ID
		r.defaultVPCs.Store(call.Scope(), id)
	}
	reply.Body = bytes.ReplaceAll(reply.Body, []byte(">"+id.(string)+"<"), []byte(">"+r.VPC+"<"))
	reply.Header.Del("Content-Length")
	return reply, nil
}
