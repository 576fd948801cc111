//! The connectors of a program, each behind one type whatever its `Config` is.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use lanegate_adapter::connector::{BuildContext, ConfigError, Connector, Descriptor};
use lanegate_config::Platforms;
use lanegate_config::platforms::Values;
use lanegate_core::Adapter;
use serde_json::Value;

/// The connectors that a program has added.
#[derive(Clone, Default)]
pub struct Connectors {
    platforms: Platforms,
    builders: HashMap<&'static str, Arc<dyn Builder>>,
}

impl Connectors {
    /// Adds a connector, or replaces the one with the same name.
    pub fn add(&mut self, connector: impl Connector) {
        let descriptor = connector.describe();
        self.builders.insert(descriptor.name, Arc::new(connector));
        let descriptors = &mut self.platforms.descriptors;
        match descriptors
            .iter_mut()
            .find(|earlier| earlier.name == descriptor.name)
        {
            Some(earlier) => *earlier = descriptor,
            None => descriptors.push(descriptor),
        }
    }

    /// Notes a built-in platform whose Cargo feature is off, so that its table gets a clear error.
    pub fn note_not_built(&mut self, name: &'static str) {
        self.platforms.not_built.push(name);
    }

    /// The connectors' descriptors, which are needed to read the config.
    pub fn platforms(&self) -> &Platforms {
        &self.platforms
    }

    /// Returns the connectors in the order in which they were added.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Descriptor, &dyn Builder)> {
        let descriptors = self.platforms.descriptors.iter();
        descriptors
            .filter_map(|descriptor| Some((descriptor, &**self.builders.get(descriptor.name)?)))
    }
}

/// An account that a connector has built.
#[derive(Clone)]
pub struct Built {
    pub adapter: Arc<dyn Adapter>,
    pub needs_listener: bool,
    config: Arc<dyn AnyConfig>,
}

impl Built {
    pub(crate) fn has_config_of(&self, other: &Self) -> bool {
        self.config.equals(&*other.config)
    }
}

/// A [`Connector`] that takes its config as plain values.
pub(crate) trait Builder: Send + Sync {
    fn build_from(&self, values: Values, cx: &BuildContext) -> Result<Built, ConfigError>;
}

impl<C: Connector> Builder for C {
    fn build_from(&self, values: Values, cx: &BuildContext) -> Result<Built, ConfigError> {
        let values = Value::Object(values);
        // `build` consumes its config, and a reload needs another to compare with.
        let config = deserialize::<C>(&values)?;
        Ok(Built {
            adapter: self.build(deserialize::<C>(&values)?, cx)?,
            needs_listener: false,
            config: Arc::new(config),
        })
    }
}

fn deserialize<C: Connector>(values: &Value) -> Result<C::Config, ConfigError> {
    serde_path_to_error::deserialize(values).map_err(|error| {
        let key = error.path().iter().next().map(ToString::to_string);
        ConfigError::new(key.unwrap_or_default(), error.inner().to_string())
    })
}

/// A connector's config that can be compared without knowing its type.
trait AnyConfig: Any + Send + Sync {
    fn equals(&self, other: &dyn Any) -> bool;
}

impl<T: PartialEq + Send + Sync + 'static> AnyConfig for T {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}
