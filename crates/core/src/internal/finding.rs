/// One thing that trying a platform or an agent has shown. A warning or a fault names its mend.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    Fine(String),
    Warning(String),
    Fault(String),
}

impl Finding {
    pub fn is_fault(&self) -> bool {
        matches!(self, Self::Fault(_))
    }

    pub fn text(&self) -> &str {
        let (Self::Fine(text) | Self::Warning(text) | Self::Fault(text)) = self;
        text
    }

    pub fn state(&self) -> &'static str {
        match self {
            Self::Fine(_) => "ok",
            Self::Warning(_) => "warning",
            Self::Fault(_) => "fault",
        }
    }
}
