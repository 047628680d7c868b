package main

// The SDKv2 half of the provider: a bucket, and a function whose code is an archive.

import (
	"archive/zip"
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/hashicorp/terraform-plugin-sdk/v2/diag"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
)

const defaultTimeout = 20 * time.Minute

func sdkProvider() *schema.Provider {
	return &schema.Provider{
		Schema: map[string]*schema.Schema{"account": {Type: schema.TypeString, Optional: true}},
		ConfigureContextFunc: func(_ context.Context, data *schema.ResourceData) (any, diag.Diagnostics) {
			return openAccount(data.Get("account").(string)), nil
		},
		ResourcesMap: map[string]*schema.Resource{
			"depot_sdk_bucket":      sdkBucket(),
			"depot_sdk_function":    sdkFunction(),
			"depot_sdk_locker":      sdkBucket(),
			"depot_sdk_large_crate": sdkBucket(),
			"depot_sdk_small_crate": sdkBucket(),
		},
		DataSourcesMap: map[string]*schema.Resource{"depot_sdk_login": sdkLogin()},
	}
}

func sdkBucket() *schema.Resource {
	ruleBlock := &schema.Resource{Schema: map[string]*schema.Schema{
		"port":  {Type: schema.TypeInt, Required: true},
		"token": {Type: schema.TypeString, Optional: true, Sensitive: true},
	}}
	return sdkResource(bucketFromData, bucketToData, map[string]*schema.Schema{
		"name":     {Type: schema.TypeString, Required: true, ForceNew: true},
		"zone":     {Type: schema.TypeString, Optional: true, ForceNew: true},
		"size":     {Type: schema.TypeInt, Optional: true},
		"password": {Type: schema.TypeString, Optional: true, Sensitive: true},
		"parent":   {Type: schema.TypeString, Optional: true},
		"tags":     {Type: schema.TypeMap, Optional: true, Elem: &schema.Schema{Type: schema.TypeString}},
		"rules":    {Type: schema.TypeList, Optional: true, Elem: ruleBlock},
	})
}

func bucketFromData(data *schema.ResourceData, bucket *object) error {
	*bucket = object{
		Zone:     nilIfZero(data.Get("zone").(string)),
		Size:     nilIfZero(int64(data.Get("size").(int))),
		Password: nilIfZero(data.Get("password").(string)),
		Parent:   nilIfZero(data.Get("parent").(string)),
		Tags:     map[string]string{},
	}
	for key, value := range data.Get("tags").(map[string]any) {
		bucket.Tags[key] = value.(string)
	}
	for _, item := range data.Get("rules").([]any) {
		fields := item.(map[string]any)
		port := int64(fields["port"].(int))
		bucket.Rules = append(bucket.Rules, rule{Port: port, Token: nilIfZero(fields["token"].(string))})
	}
	return nil
}

func bucketToData(bucket object, data *schema.ResourceData) error {
	var rules []any
	for _, item := range bucket.Rules {
		rules = append(rules, map[string]any{"port": item.Port, "token": item.Token})
	}
	return errors.Join(
		data.Set("zone", bucket.Zone),
		data.Set("size", bucket.Size),
		data.Set("password", bucket.Password),
		data.Set("parent", bucket.Parent),
		data.Set("tags", bucket.Tags),
		data.Set("rules", rules),
	)
}

// sdkFunction has the attributes "code" and "readme", which are paths. The bridge writes an archive or an asset
// to a file and passes its path.
func sdkFunction() *schema.Resource {
	return sdkResource(functionFromData, functionToData, map[string]*schema.Schema{
		"name":   {Type: schema.TypeString, Required: true, ForceNew: true},
		"size":   {Type: schema.TypeInt, Optional: true},
		"code":   {Type: schema.TypeString, Optional: true},
		"readme": {Type: schema.TypeString, Optional: true},
	})
}

// functionFromData uploads a file only when its path has changed, as the providers of real functions do.
func functionFromData(data *schema.ResourceData, function *object) error {
	function.Size = nilIfZero(int64(data.Get("size").(int)))
	if data.HasChange("code") {
		files, err := unzip(data.Get("code").(string))
		if err != nil {
			return err
		}
		function.Files = files
	}
	if data.HasChange("readme") {
		text, err := os.ReadFile(data.Get("readme").(string))
		if err != nil {
			return err
		}
		function.Readme = string(text)
	}
	return nil
}

func functionToData(function object, data *schema.ResourceData) error {
	return data.Set("size", function.Size)
}

func unzip(path string) (map[string]string, error) {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	files := map[string]string{}
	for _, file := range archive.File {
		text, err := fs.ReadFile(archive, file.Name)
		if err != nil {
			return nil, err
		}
		files[file.Name] = string(text)
	}
	return files, nil
}

// sdkResource makes a resource whose id is its name. fromData lays the plan over an object, and toData stores
// an object in the state.
func sdkResource(
	fromData func(*schema.ResourceData, *object) error,
	toData func(object, *schema.ResourceData) error,
	attributes map[string]*schema.Schema,
) *schema.Resource {
	read := func(data *schema.ResourceData, cloud account) error {
		found, err := cloud.read(data.Id())
		if err != nil {
			return err
		}
		if found == nil {
			data.SetId("")
			return nil
		}
		return errors.Join(data.Set("name", data.Id()), toData(*found, data))
	}
	create := func(data *schema.ResourceData, cloud account) error {
		var wanted object
		if err := fromData(data, &wanted); err != nil {
			return err
		}
		name := data.Get("name").(string)
		err := cloud.create(name, wanted)
		if err == nil || errors.Is(err, errHalfMade) {
			data.SetId(name)
		}
		return err
	}
	update := func(data *schema.ResourceData, cloud account) error {
		wanted, err := cloud.read(data.Id())
		if wanted == nil {
			return errors.Join(errors.New("the object cannot be read"), err)
		}
		if err := fromData(data, wanted); err != nil {
			return err
		}
		return cloud.update(data.Id(), *wanted)
	}
	remove := func(data *schema.ResourceData, cloud account) error {
		return cloud.delete(data.Id())
	}
	timeout := schema.DefaultTimeout(defaultTimeout)
	return &schema.Resource{
		Schema:        attributes,
		Importer:      &schema.ResourceImporter{StateContext: schema.ImportStatePassthroughContext},
		Timeouts:      &schema.ResourceTimeout{Create: timeout, Update: timeout, Delete: timeout},
		CreateContext: sdkOperation(schema.TimeoutCreate, create),
		ReadContext:   sdkOperation(schema.TimeoutRead, read),
		UpdateContext: sdkOperation(schema.TimeoutUpdate, update),
		DeleteContext: sdkOperation(schema.TimeoutDelete, remove),
	}
}

// sdkOperation gives an operation the SDK's signature, and has the cloud note any timeout but the default.
func sdkOperation(
	timeoutKey string,
	operation func(*schema.ResourceData, account) error,
) func(context.Context, *schema.ResourceData, any) diag.Diagnostics {
	return func(_ context.Context, data *schema.ResourceData, configured any) diag.Diagnostics {
		cloud := configured.(account)
		if timeout := data.Timeout(timeoutKey); timeout != defaultTimeout {
			cloud.timeout = timeout
		}
		return diag.FromErr(operation(data, cloud))
	}
}

func nilIfZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
