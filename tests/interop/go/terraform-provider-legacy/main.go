// A provider on SDKv2, with what the small real ones lack: a set of blocks that has computed and default members.
// It also stores a name in lower case, and so disagrees with its configuration as only SDKv2 may.
package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-sdk/v2/diag"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
	"github.com/hashicorp/terraform-plugin-sdk/v2/plugin"
)

func write(_ context.Context, data *schema.ResourceData, _ any) diag.Diagnostics {
	data.SetId("wall")
	rules := data.Get("rule").(*schema.Set).List()
	for _, rule := range rules {
		rule := rule.(map[string]any)
		rule["serial"] = fmt.Sprintf("rule-%d", rule["port"])
	}
	return diag.FromErr(data.Set("rule", rules))
}

func nothing(context.Context, *schema.ResourceData, any) diag.Diagnostics { return nil }

func main() {
	rule := &schema.Resource{Schema: map[string]*schema.Schema{
		"port":     {Type: schema.TypeInt, Required: true},
		"protocol": {Type: schema.TypeString, Optional: true, Default: "tcp"},
		"sources":  {Type: schema.TypeSet, Optional: true, Elem: &schema.Schema{Type: schema.TypeString}},
		"serial":   {Type: schema.TypeString, Computed: true},
	}}
	zone := &schema.Resource{Schema: map[string]*schema.Schema{
		"region": {Type: schema.TypeString, Required: true, ForceNew: true},
		"key":    {Type: schema.TypeString, Optional: true, Sensitive: true},
	}}
	wall := &schema.Resource{
		CreateContext: write, UpdateContext: write, ReadContext: nothing, DeleteContext: nothing,
		Schema: map[string]*schema.Schema{
			"name":     {Type: schema.TypeString, Required: true, StateFunc: func(name any) string { return strings.ToLower(name.(string)) }},
			"ratio":    {Type: schema.TypeFloat, Optional: true},
			"password": {Type: schema.TypeString, Optional: true, WriteOnly: true},
			"labels":   {Type: schema.TypeMap, Optional: true, Elem: &schema.Schema{Type: schema.TypeString}},
			"rule":     {Type: schema.TypeSet, Optional: true, Elem: rule},
			"zone":     {Type: schema.TypeList, Optional: true, MaxItems: 1, Elem: zone},
		},
	}
	provider := &schema.Provider{ResourcesMap: map[string]*schema.Resource{"legacy_wall": wall}}
	plugin.Serve(&plugin.ServeOpts{ProviderFunc: func() *schema.Provider { return provider }})
}
