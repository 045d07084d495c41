//! Hands out the arguments of a variadic call, in order or by number, as the format asks.

use std::fmt;

use super::FormatError;
use super::directive::{Amount, CType, Parser, Position};
use crate::sys::memory::{OutOfMemory, TryGrow};

/// The highest `n` of a `%n$`.
const MAX_POSITION: usize = 31;

/// The arguments of a variadic call, in order.
pub(crate) trait Arguments {
    /// Opaque, so that [`Self::string`] can only be given what [`Self::pointer`] returned.
    type Pointer: Copy + fmt::Pointer;

    fn integer(&mut self, c_type: CType) -> i64;
    fn double(&mut self) -> f64;
    /// `None` for NULL.
    fn pointer(&mut self) -> Option<Self::Pointer>;
    /// At most `limit` bytes of the C string at `start`.
    fn string(&self, start: Self::Pointer, limit: usize) -> &[u8];
}

#[derive(Clone, Copy)]
enum Value<P> {
    Integer(i64),
    Double(f64),
    Pointer(Option<P>),
}

/// A format must number all of its arguments or none.
enum Order<P> {
    Undecided,
    Sequential,
    Numbered(Vec<Value<P>>),
}

pub(super) struct Selector<'a, A: Arguments> {
    arguments: A,
    format: &'a [u8],
    order: Order<A::Pointer>,
}

impl<'a, A: Arguments> Selector<'a, A> {
    pub(crate) fn new(format: &'a [u8], arguments: A) -> Self {
        Self {
            arguments,
            format,
            order: Order::Undecided,
        }
    }

    pub(crate) fn integer(
        &mut self,
        position: Position,
        c_type: CType,
    ) -> Result<i64, FormatError> {
        match self.numbered(position)? {
            None => Ok(self.arguments.integer(c_type)),
            Some(Value::Integer(number)) => Ok(number),
            Some(_) => Err(FormatError),
        }
    }

    pub(crate) fn double(&mut self, position: Position) -> Result<f64, FormatError> {
        match self.numbered(position)? {
            None => Ok(self.arguments.double()),
            Some(Value::Double(number)) => Ok(number),
            Some(_) => Err(FormatError),
        }
    }

    pub(crate) fn pointer(
        &mut self,
        position: Position,
    ) -> Result<Option<A::Pointer>, FormatError> {
        match self.numbered(position)? {
            None => Ok(self.arguments.pointer()),
            Some(Value::Pointer(address)) => Ok(address),
            Some(_) => Err(FormatError),
        }
    }

    /// At most `limit` bytes of a string argument.
    pub(crate) fn string(
        &mut self,
        position: Position,
        limit: usize,
    ) -> Result<&[u8], FormatError> {
        Ok(match self.pointer(position)? {
            Some(start) => self.arguments.string(start, limit),
            None => b"(null)".get(..limit).unwrap_or(b"(null)"),
        })
    }

    /// The argument at `position`. `None` if the caller is to take the next one.
    fn numbered(&mut self, position: Position) -> Result<Option<Value<A::Pointer>>, FormatError> {
        match (position, &self.order) {
            (None, Order::Sequential) => {}
            (None, Order::Undecided) => self.order = Order::Sequential,
            (None, Order::Numbered(_)) => return Err(FormatError),
            (Some(position), _) => return self.look_up(position).map(Some),
        }
        Ok(None)
    }

    #[cold]
    fn look_up(&mut self, position: u32) -> Result<Value<A::Pointer>, FormatError> {
        if let Order::Undecided = self.order {
            self.order = Order::Numbered(self.read_all()?);
        }
        let Order::Numbered(values) = &self.order else {
            return Err(FormatError);
        };
        values.get(index_of(position)?).copied().ok_or(FormatError)
    }

    /// C's arguments can only be read in order, and only by knowing the type of each.
    fn read_all(&mut self) -> Result<Vec<Value<A::Pointer>>, FormatError> {
        let (types, count) = numbered_types(self.format)?;
        let mut values = Vec::new();
        values.try_reserve_exact(count).map_err(OutOfMemory::from)?;
        for &c_type in types.iter().take(count) {
            values.try_push(match c_type.ok_or(FormatError)? {
                CType::Double => Value::Double(self.arguments.double()),
                CType::Pointer => Value::Pointer(self.arguments.pointer()),
                integer => Value::Integer(self.arguments.integer(integer)),
            })?;
        }
        Ok(values)
    }
}

fn index_of(position: u32) -> Result<usize, FormatError> {
    (position as usize).checked_sub(1).ok_or(FormatError)
}

/// The type of each argument that `format` names by number, and the highest such number.
fn numbered_types(format: &[u8]) -> Result<([Option<CType>; MAX_POSITION], usize), FormatError> {
    let (mut types, mut count) = ([None; MAX_POSITION], 0);
    let mut record = |position: Position, c_type| {
        let index = index_of(position.ok_or(FormatError)?)?;
        count = count.max(index + 1);
        let known = types
            .get_mut(index)
            .ok_or(FormatError)?
            .get_or_insert(c_type);
        (*known == c_type).then_some(()).ok_or(FormatError)
    };
    let mut parser = Parser(format);
    loop {
        parser.literal();
        if !parser.enter_directive() {
            return Ok((types, count));
        }
        let modifiers = parser.modifiers();
        for amount in [modifiers.width, modifiers.precision] {
            if let Some(Amount::Argument(position)) = amount {
                record(position, CType::Int)?;
            }
        }
        if let Some(c_type) = parser.conversion()?.argument() {
            record(modifiers.position, c_type)?;
        }
    }
}
