//! Machine code for one loop, and the only place that calls it.
//!
//! Invariant: a loop touches memory only through its [`Port`]s, and only as each one's description
//! says. [`Machine::run`] gives every port a buffer that is checked to be that large.

use std::fmt::Display;
use std::mem::ManuallyDrop;
use std::sync::LazyLock;

use arrow::array::{Array, ArrayData, UInt32Array, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer};
use arrow::datatypes::DataType;
use cranelift::codegen::Context;
use cranelift::codegen::isa::OwnedTargetIsa;
use cranelift::codegen::settings::{self, Configurable};
use cranelift::jit::{JITBuilder, JITModule};
use cranelift::module::{Module, default_libcall_names};
use fuseline_expr::{Chunk, Fault, Result, Type};

use crate::codegen::{self, Generated, Port, Variant};
use crate::lower::Variable;
use crate::program::{Columns, column};
use crate::schedule::Loop;

/// Takes the address of each port and a number of rows above zero. Returns how many rows it kept,
/// or a negative number if one failed.
type Entry = unsafe extern "C" fn(*const *const u8, usize) -> isize;

static HOST: LazyLock<Result<OwnedTargetIsa>> = LazyLock::new(|| {
    let mut flags = settings::builder();
    let settings = [
        // Division by a constant becomes multiplication only at this level.
        ("opt_level", "speed"),
        ("enable_verifier", if cfg!(test) { "true" } else { "false" }),
        // A wide loop spills more than a page, and must not step over the stack's guard.
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ];
    settings.into_iter().try_for_each(|(name, value)| flags.set(name, value)).map_err(cannot_compile)?;
    cranelift::native::builder().map_err(cannot_compile)?.finish(settings::Flags::new(flags)).map_err(cannot_compile)
});

pub(crate) fn host() -> Result<OwnedTargetIsa> {
    HOST.clone()
}

fn cannot_compile(cause: impl Display) -> Fault {
    Fault::internal(format!("cannot compile for this machine: {cause}")).advise("set 'pipeline.jit' to 'false'")
}

/// The accumulators of a chunk's rows. Every group lies within the words.
pub(crate) struct Groups<'a> {
    ids: &'a [u32],
    stride: usize,
    words: &'a mut [u64],
}

impl<'a> Groups<'a> {
    pub fn new(rows: usize, ids: &'a [u32], stride: usize, words: &'a mut [u64]) -> Result<Self> {
        let count = ids.iter().copied().reduce(u32::max).map_or(0, |last| last as usize + 1);
        if ids.len() != rows || count.saturating_mul(stride) > words.len() {
            return Err(Fault::internal("a row has no accumulators"));
        }
        Ok(Self { ids, stride, words })
    }

    /// The words of the group of `row`.
    pub fn words(&mut self, row: usize) -> &mut [u64] {
        &mut self.words[self.ids[row] as usize * self.stride..][..self.stride]
    }
}

pub(crate) struct Outcome {
    /// What the loop computed, for the rows that it kept.
    pub columns: Columns,
    /// Those rows, unless it kept all.
    pub selection: Option<UInt32Array>,
}

/// Owns executable memory, which a bare module would leak.
struct Code(ManuallyDrop<JITModule>);

impl Drop for Code {
    fn drop(&mut self) {
        // SAFETY: the module is taken only here. The one pointer into its code is the `entry` of
        // the machine that is being dropped, and no call outlives a borrow of that machine.
        unsafe { ManuallyDrop::take(&mut self.0).free_memory() }
    }
}

pub(crate) struct Machine {
    entry: Entry,
    ports: Vec<Port>,
    _code: Code,
}

impl Machine {
    pub fn compile(plan: &Loop, types: &[Type], variant: Variant) -> Result<Self> {
        let Generated { function, ports } = codegen::generate(plan, types, variant)?;
        let mut code = Code(ManuallyDrop::new(JITModule::new(JITBuilder::with_isa(host()?, default_libcall_names()))));
        let module = &mut *code.0;
        let id = module.declare_anonymous_function(&function.signature).map_err(cannot_compile)?;
        module.define_function(id, &mut Context::for_function(function)).map_err(cannot_compile)?;
        module.finalize_definitions().map_err(cannot_compile)?;
        // SAFETY: the function was generated with this signature and the host's C convention.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(id)) };
        Ok(Self { entry, ports, _code: code })
    }

    /// Runs over `columns`, with the count and kinds of `chunk`. `None` if some row failed.
    pub fn run(&self, columns: &Columns, chunk: &Chunk, mut groups: Option<&mut Groups>) -> Result<Option<Outcome>> {
        let rows = chunk.rows;
        if u32::try_from(rows).is_err() {
            return Err(Fault::internal(format!("a chunk has {rows} rows")));
        }
        let bind = |port| Memory::bind(port, columns, chunk, groups.as_deref_mut());
        let mut memory = self.ports.iter().map(bind).collect::<Result<Vec<_>>>()?;
        let addresses: Vec<_> = memory.iter_mut().map(Memory::address).collect();
        // SAFETY: there is an address for each port, of memory that `bind` found large enough for
        // `rows` and that lives until after the call.
        let kept = if rows == 0 { 0 } else { unsafe { (self.entry)(addresses.as_ptr(), rows) } };
        let Ok(kept) = usize::try_from(kept) else { return Ok(None) };

        let mut outcome = Outcome { columns: Columns::new(), selection: None };
        let mut nulls = None;
        for (port, memory) in self.ports.iter().zip(memory) {
            let Memory::Written { mut buffer, width } = memory else { continue };
            // SAFETY: the loop has written an item for each row that it kept.
            unsafe { buffer.set_len(kept * width) };
            if kept < rows / 2 {
                buffer.shrink_to_fit();
            }
            match port {
                Port::ResultValidity(_) => nulls = Some(NullBuffer::new(pack(buffer))),
                Port::Result(variable, ty) => {
                    let values = if *ty == DataType::Boolean { pack(buffer).into_inner() } else { buffer.into() };
                    let array = ArrayData::builder(ty.clone()).len(kept).add_buffer(values).nulls(nulls.take());
                    outcome.columns.insert(*variable, make_array(array.build()?));
                }
                _ => outcome.selection = (kept < rows).then(|| UInt32Array::new(buffer.into(), None)),
            }
        }
        Ok(Some(outcome))
    }
}

enum Memory {
    Read(Buffer),
    /// Room for an item of `width` bytes a row.
    Written {
        buffer: MutableBuffer,
        width: usize,
    },
    /// Within something that the caller has lent for the whole run.
    Lent(*const u8),
}

impl Memory {
    fn bind(port: &Port, columns: &Columns, chunk: &Chunk, groups: Option<&mut Groups>) -> Result<Self> {
        let rows = chunk.rows;
        let misfit = || Fault::internal(format!("a chunk of {rows} rows does not fit the plan at {port}"));
        let array = |variable: &Variable| column(columns, *variable).ok().filter(|array| array.len() == rows);
        let room = |width| Self::Written { buffer: MutableBuffer::with_capacity(rows * width), width };
        let groups = groups.filter(|groups| groups.ids.len() == rows);
        let memory = match port {
            Port::Values(variable, ty) => {
                array(variable).filter(|array| array.data_type() == ty).map(|array| Self::Read(values(array)))
            }
            Port::Validity(variable) => array(variable).map(|array| match array.nulls() {
                Some(nulls) => Self::Read(nulls.inner().sliced()),
                None => Self::Read(BooleanBuffer::new_set(rows).into_inner()),
            }),
            Port::Result(_, ty) => Some(room(ty.primitive_width().unwrap_or(1))),
            Port::ResultValidity(_) => Some(room(1)),
            Port::Selection => Some(room(size_of::<u32>())),
            Port::Kinds => chunk.kinds.as_ref().filter(|kinds| kinds.len() == rows).map(|k| Self::Lent(k.as_ptr())),
            Port::Groups => groups.map(|groups| Self::Lent(groups.ids.as_ptr().cast())),
            Port::Words { stride } => groups
                .filter(|groups| groups.stride == *stride)
                .map(|groups| Self::Lent(groups.words.as_mut_ptr().cast())),
        };
        memory.ok_or_else(misfit)
    }

    fn address(&mut self) -> *const u8 {
        match self {
            Self::Read(buffer) => buffer.as_ptr(),
            Self::Written { buffer, .. } => buffer.as_mut_ptr(),
            Self::Lent(address) => *address,
        }
    }
}

/// The values of a boolean or primitive array, starting at its first row.
fn values(array: &dyn Array) -> Buffer {
    let data = array.to_data();
    match data.data_type().primitive_width() {
        Some(width) => data.buffers()[0].slice(data.offset() * width),
        None => data.buffers()[0].bit_slice(data.offset(), data.len()),
    }
}

/// Turns bytes that are 0 or 1 into bits.
fn pack(mut bytes: MutableBuffer) -> BooleanBuffer {
    /// Moves the low bit of each of eight bytes into the top byte of the product.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let count = bytes.len();
    bytes.resize(count.next_multiple_of(8), 0);
    let bits = |eight: &[u8; 8]| (u64::from_le_bytes(*eight).wrapping_mul(GATHER) >> 56) as u8;
    BooleanBuffer::new(Buffer::from_vec(bytes.as_chunks().0.iter().map(bits).collect::<Vec<_>>()), 0, count)
}
