//! `#[derive(Tree)]` for jounce.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Fields, Member, parse_macro_input, parse_quote};

/// Implements `jounce::Tree` for a struct or an enum whose fields are all trees.
///
/// The leaves come in the order of the fields, and take their names. The type must also implement `Clone`.
#[proc_macro_derive(Tree)]
pub fn derive_tree(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

/// A struct, or one variant of an enum: its path and its fields.
type Variant<'a> = (TokenStream, &'a Fields);

fn expand(mut input: DeriveInput) -> syn::Result<TokenStream> {
    let variants: Vec<Variant> = match &input.data {
        Data::Struct(data) => vec![(quote!(Self), &data.fields)],
        Data::Enum(data) => {
            let path = |name| quote!(Self::#name);
            data.variants.iter().map(|variant| (path(&variant.ident), &variant.fields)).collect()
        }
        Data::Union(_) => return Err(Error::new(input.ident.span(), "a union cannot be a Tree")),
    };
    let visit = each_field(&variants, &quote!(ref), |field| field.call("visit"));
    let visit_mut = each_field(&variants, &quote!(ref mut), |field| field.call("visit_mut"));
    let describe = each_field(&variants, &quote!(ref), |field| field.call("describe"));
    let label_leaves = each_field(&variants, &quote!(ref), |field| field.label());
    let variant = matches!(input.data, Data::Enum(_))
        .then(|| quote!(::core::hash::Hash::hash(&::core::mem::discriminant(self), __with);));

    for parameter in input.generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::jounce::Tree));
    }
    let (name, (generics, arguments, bounds)) = (&input.ident, input.generics.split_for_impl());
    Ok(quote! {
        #[automatically_derived]
        impl #generics ::jounce::Tree for #name #arguments #bounds {
            fn visit<'__a>(&'__a self, __with: &mut impl FnMut(&'__a ::jounce::Array)) {
                #visit
            }

            fn visit_mut(&mut self, __with: &mut impl FnMut(&mut ::jounce::Array)) {
                #visit_mut
            }

            fn describe(&self, __with: &mut impl ::core::hash::Hasher) {
                #variant
                #describe
            }

            fn label_leaves(&self, __with: &mut ::jounce::Labeller) {
                #label_leaves
            }
        }
    })
}

/// A field that a `match` arm has bound.
struct Field<'a> {
    ty: &'a syn::Type,
    binding: syn::Ident,
    /// What the field adds to the names of its leaves.
    name: Option<String>,
}

impl Field<'_> {
    fn call(&self, method: &str) -> TokenStream {
        let (Self { ty, binding, .. }, method) = (self, format_ident!("{method}"));
        let with = quote!(__with);
        // With the field's span, a field that is no tree is the place that the compiler points at.
        quote_spanned!(ty.span()=> <#ty as ::jounce::Tree>::#method(#binding, #with);)
    }

    fn label(&self) -> TokenStream {
        let Self { ty, binding, name: Some(name) } = self else { return self.call("label_leaves") };
        let with = quote!(__with);
        quote_spanned!(ty.span()=> #with.field(#name, #binding);)
    }
}

/// A `match` that binds each field in the given mode and has a statement for it.
fn each_field(
    variants: &[Variant],
    mode: &TokenStream,
    statement: impl Fn(&Field) -> TokenStream,
) -> TokenStream {
    let arms = variants.iter().map(|(path, fields)| {
        let members = fields.members();
        let bound = fields.iter().zip(fields.members()).enumerate().map(|(i, (field, member))| {
            let name = match member {
                Member::Named(name) => Some(name.unraw().to_string()),
                Member::Unnamed(_) => (fields.len() > 1).then(|| i.to_string()),
            };
            Field { ty: &field.ty, binding: format_ident!("__field{i}"), name }
        });
        let bound: Vec<_> = bound.collect();
        let bindings = bound.iter().map(|field| &field.binding);
        let statements = bound.iter().map(&statement);
        quote!(#path { #(#members: #mode #bindings),* } => { #(#statements)* })
    });
    quote!(match *self { #(#arms)* })
}
