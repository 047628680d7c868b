package main

import (
	"context"
	"errors"

	"github.com/hashicorp/terraform-plugin-sdk/v2/diag"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
)

func sdkProvider() *schema.Provider {
	return &schema.Provider{ResourcesMap: map[string]*schema.Resource{
		"cloud_sdk_named":     sdkResource(named),
		"cloud_sdk_generated": sdkResource(generated),
	}}
}

func sdkResource(ids idSource) *schema.Resource {
	return &schema.Resource{
		Schema: map[string]*schema.Schema{
			"name":  {Type: schema.TypeString, Required: true, ForceNew: true},
			"zone":  {Type: schema.TypeString, Required: true, ForceNew: true},
			"size":  {Type: schema.TypeInt, Required: true},
			"color": {Type: schema.TypeString, Optional: true},
		},
		Importer: &schema.ResourceImporter{StateContext: schema.ImportStatePassthroughContext},
		CreateContext: func(ctx context.Context, data *schema.ResourceData, _ any) diag.Diagnostics {
			made, err := createObject(ctx, ids, sdkSettings(data))
			if made != nil {
				data.SetId(made.ID)
			}
			return diag.FromErr(err)
		},
		ReadContext: sdkRead,
		// Like most SDKv2 resources, this does not call data.Partial, so a failed update returns its planned values.
		UpdateContext: func(ctx context.Context, data *schema.ResourceData, _ any) diag.Diagnostics {
			return diag.FromErr(updateObject(ctx, data.Id(), sdkSettings(data)))
		},
		DeleteContext: func(ctx context.Context, data *schema.ResourceData, _ any) diag.Diagnostics {
			return diag.FromErr(deleteObject(ctx, data.Id()))
		},
	}
}

func sdkRead(_ context.Context, data *schema.ResourceData, _ any) diag.Diagnostics {
	found := readObject(data.Id())
	if found == nil {
		data.SetId("")
		return nil
	}
	return diag.FromErr(errors.Join(
		data.Set("name", found.Settings.Name),
		data.Set("zone", found.Settings.Zone),
		data.Set("size", found.Settings.Size),
		data.Set("color", found.Settings.Color),
	))
}

func sdkSettings(data *schema.ResourceData) settings {
	return settings{
		Name:  data.Get("name").(string),
		Zone:  data.Get("zone").(string),
		Size:  int64(data.Get("size").(int)),
		Color: data.Get("color").(string),
	}
}
